-- How much the grants weigh, in all and for each key.
--
-- Release 0.1.0 may share these keys, and keeps no accounts. Whenever it has written, they start
-- again from nothing under a new epoch. A record's `counted` is the epoch in which it was added.

local accounts = {}

local function weight(record)
  local sum = 700 + #record.scope + #record.holder
  for index = 1, #record.resources do sum = sum + 100 + #record.scope + 2 * #record.resources[index] end
  return sum
end

local function account_of(key_id)
  if not accounts[key_id] then
    local json = call_now('HGET', ACCOUNTS, key_id)
    accounts[key_id] = json and cjson.decode(json) or { bytes = 0, live_bytes = 0, live = 0, lapsed = 0, finished = 0 }
  end
  return accounts[key_id]
end

local function start_accounts()
  call('UNLINK', ACCOUNTS, OWNED)
  accounts = {}
  state.epoch, state.bytes, state.live_bytes = state.epoch + 1, 0, 0
end

local function kind_of(record)
  return (record.state == 'live' or record.state == 'lapsed') and record.state or 'finished'
end

local function add_to(account, kind, bytes)
  account.bytes = account.bytes + bytes
  if kind == 'live' then account.live_bytes = account.live_bytes + bytes end
  -- If Redis has evicted the accounts, more is taken out than was put in.
  if account.bytes < 0 or account.live_bytes < 0 then
    account.bytes, account.live_bytes = math.max(account.bytes, 0), math.max(account.live_bytes, 0)
  end
end

-- Adds a record to the accounts, or with a `sign` of -1 takes it out.
local function count(record, sign)
  local kind, bytes = kind_of(record), sign * weight(record)
  add_to(state, kind, bytes)
  if not record.key_id then return end
  local account = account_of(record.key_id)
  add_to(account, kind, bytes)
  account[kind], account.has_changed = math.max(account[kind] + sign, 0), true
  if kind == 'live' then return end
  local since = record.finished_at_ms or record.expires_at_ms
  local member = table.concat({ record.key_id, kind, padded(since), padded(record.token) }, ':')
  if sign > 0 then call_later('ZADD', OWNED, '0', member) else call('ZREM', OWNED, member) end
end

local function save_accounts()
  for key_id, account in pairs(accounts) do
    if account.has_changed then
      account.has_changed = nil
      call_later('HSET', ACCOUNTS, key_id, cjson.encode(account))
    end
  end
end
