-- One round of commands, atomically. These are the rules of store/ledger, for Redis. The files
-- beside this one are joined into one script, in the order that mod.rs gives.
--
-- Lua's tostring, `..` and cjson.encode keep 14 digits, and a token has 16. Decoding is exact, so
-- tokens are numbers here, and `digits` or `encode` writes them out.

local META, GRANTS, CLAIMS, CURRENT, LIVE, LAPSED, FINISHED, EVENTS, FREED, ACCOUNTS, OWNED, CASES, CASE_ORDER =
  unpack(KEYS)
local VERSION = 1
local round = cjson.decode(ARGV[1])
local bounds, share, limits = round.bounds, round.share, round.limits

local function given(value)
  if value ~= cjson.null then return value end
end

-- `%d` is much the faster, but a 32-bit Redis would cut a token short with it.
local WHOLE = string.format('%d', 2 ^ 40) == '1099511627776' and 'd' or '.0f'
local DIGITS, PADDED = '%' .. WHOLE, '%016' .. WHOLE

local function digits(number)
  return string.format(DIGITS, number)
end

-- For names that must sort as their numbers do.
local function padded(number)
  return string.format(PADDED, number)
end

local LARGE = { 'id', 'token', 'winning_token', 'ending', 'grant' }
local function encode(object)
  local rest, large = {}, ''
  for key, value in pairs(object) do rest[key] = value end
  for _, key in ipairs(LARGE) do
    local value = rest[key]
    if value then
      rest[key] = nil
      large = large .. '"' .. key .. '":' .. (type(value) == 'table' and encode(value) or digits(value)) .. ','
    end
  end
  return '{' .. large .. string.sub(cjson.encode(rest), 2)
end

-- A call costs about as much as the work that it does, so additions to one key are gathered into
-- one call. `call` sends them first, and so always sees them. `call_now` does not.
local BATCH = 1000
local call_now, batches = redis.call, nil

local function flush()
  for _, batch in pairs(batches or {}) do call_now(unpack(batch)) end
  batches = nil
end

local function call_later(command, key, first, second)
  batches = batches or {}
  local batch = batches[key] or { command, key }
  local count = #batch
  batches[key], batch[count + 1], batch[count + 2] = batch, first, second
  if count >= BATCH then flush() end
end

local function call(...)
  if batches then flush() end
  return call_now(...)
end

local time = call('TIME')
local now_us = time[1] * 1000000 + time[2]
local now = math.floor(now_us / 1000)
local now_text = digits(now)

-- Whose data is this? A restart changes run_id, and a promotion changes master_replid. Either may
-- have lost writes, and a lost supersede would bring a stale grant back. Where a script may not
-- ask, the issuer has asked just before.
local about = given(round.about)
if not about then
  local server, replication = redis.pcall('INFO', 'server'), redis.pcall('INFO', 'replication')
  if type(server) == 'table' or type(replication) == 'table' then
    return redis.error_reply('FENCEINFO a script may not call INFO')
  end
  about = server .. replication
end
if string.find(about, 'role:slave', 1, true) then
  return redis.error_reply('READONLY this server is a replica')
end

local function id_after(label)
  local _, last = string.find(about, label, 1, true)
  return last and string.match(about, '^%x+', last + 1)
end

if not id_after('run_id:') then
  return redis.error_reply('FENCEIDENTITY its INFO has no run_id, by which the issuer would notice a restart')
end
local identity = id_after('run_id:') .. (id_after('master_replid:') or '')

local meta = {}
local fields = call('HGETALL', META)
for index = 1, #fields, 2 do meta[fields[index]] = fields[index + 1] end
if meta.version and tonumber(meta.version) > VERSION then
  return redis.error_reply('FENCEFORMAT the keys are in format ' .. meta.version .. '; upgrade git-fence to read them')
end

-- The numbers that `meta` keeps. Those that change are written back at the end of the round.
local NUMBERS = {
  'counter', 'last_event', 'last_reset', 'reset_at', 'reset_counter', 'clock', 'epoch', 'counted_event',
  'bytes', 'live_bytes', 'event_bytes', 'uncounted_events', 'last_case',
}
local state = {}
for _, name in ipairs(NUMBERS) do state[name] = tonumber(meta[name]) or 0 end

-- This write changes nothing, and fails if a real one would.
local probe = meta.version and redis.pcall('HSETNX', META, 'version', VERSION)
local write_error = type(probe) == 'table' and probe.err
local is_out_of_memory = write_error and string.find(write_error, 'OOM', 1, true) ~= nil
-- At maxmemory Redis lets a script go on once it has removed something. Nothing more is granted
-- then, but holders can still check, renew and release.
if is_out_of_memory then call('HDEL', META, '') end
