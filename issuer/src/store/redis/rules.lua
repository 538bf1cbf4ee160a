-- One round of commands, atomically. These are the rules of store/ledger, for Redis.
--
-- Lua's tostring, `..` and cjson.encode keep 14 digits, and a token has 16. Decoding is exact, so
-- tokens are numbers here, and `digits` or `encode` writes them out.

local META, GRANTS, CLAIMS, CURRENT, LIVE, LAPSED, FINISHED, EVENTS, FREED = unpack(KEYS)
local VERSION = 1
local FREED_KEPT = 2000
local call = redis.call
local round = cjson.decode(ARGV[1])
local bounds, limits = round.bounds, round.limits

local function given(value)
  if value ~= cjson.null then return value end
end

local function digits(number)
  return string.format('%.0f', number)
end

local LARGE = { 'id', 'token', 'winning_token', 'ending' }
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

local time = call('TIME')
local now_us = time[1] * 1000000 + time[2]
local now = math.floor(now_us / 1000)

-- Whose data is this? A restart changes run_id, and a promotion changes master_replid. Either may
-- have lost writes, and a lost supersede would bring a stale grant back.
local replication = call('INFO', 'replication')
if not string.find(replication, 'role:master', 1, true) then
  return redis.error_reply('READONLY this server is a replica')
end
local identity = string.match(call('INFO', 'server'), 'run_id:(%x+)')
  .. (string.match(replication, 'master_replid:(%x+)') or '')

local meta = call('HMGET', META, 'version', 'identity', 'counter', 'last_event', 'last_reset')
if meta[1] and tonumber(meta[1]) > VERSION then
  return redis.error_reply('FENCEFORMAT the keys are in format ' .. meta[1] .. '; upgrade git-fence to read them')
end
local counter, last_event = tonumber(meta[3]) or 0, tonumber(meta[4]) or 0
local last_reset = tonumber(meta[5]) or 0
local saved_counter, saved_event = counter, last_event
local events, has_freed = {}, false

-- Events

local function list_in(event, resources)
  event.resources = #resources > 0 and { unpack(resources, 1, math.min(#resources, limits.event_resources)) } or nil
  event.more_resources = #resources > limits.event_resources and #resources - limits.event_resources or nil
end

-- cjson would write an empty list as {}, so empty lists are left out.
local function push_of(op)
  local push = given(op.push)
  return push and {
    commits = #push.commits > 0 and push.commits or nil,
    discards = #push.discards > 0 and push.discards or nil,
    refused = push.refused,
  }
end

-- Ids follow the clock, like tokens, so that they keep rising when data is lost.
local function event(kind, record)
  last_event = math.max(last_event + 1, now_us)
  local new = { id = last_event, at_ms = now, kind = kind }
  if record then
    new.token, new.scope, new.holder = record.token, record.scope, record.holder
    list_in(new, record.resources)
  end
  events[#events + 1] = new
  return new
end

local function free(record)
  has_freed = true
  call('ZADD', FREED, digits(last_event), digits(record.token))
end

-- Records and their indexes

local function is_current(record)
  return record.state == 'live' or record.state == 'lapsed'
end

local function is_live(record)
  return record.state == 'live' and now < record.expires_at_ms
end

local function timers_of(record)
  return record.state == 'live' and LIVE or record.state == 'lapsed' and LAPSED or FINISHED
end

local function get(token)
  local json = call('HGET', GRANTS, type(token) == 'number' and digits(token) or token)
  return json and cjson.decode(json)
end

local function put(record)
  local token, json = digits(record.token), encode(record)
  call('HSET', GRANTS, token, json)
  call('ZADD', timers_of(record), digits(record.finished_at_ms or record.expires_at_ms), token)
  if is_current(record) then
    call('ZADD', CURRENT, token, token)
    for _, resource in ipairs(record.resources) do
      call('ZADD', CLAIMS, 0, record.scope .. '\0' .. resource .. '\0' .. token)
    end
  end
  if record.request_key then call('HSET', GRANTS, 'request:' .. record.request_key, token) end
  return json
end

-- Takes a record out of the indexes. It must be called before the record is changed.
local function take(record)
  local token = digits(record.token)
  call('ZREM', timers_of(record), token)
  if is_current(record) then
    call('ZREM', CURRENT, token)
    for _, resource in ipairs(record.resources) do
      call('ZREM', CLAIMS, record.scope .. '\0' .. resource .. '\0' .. token)
    end
  end
  if record.request_key then call('HDEL', GRANTS, 'request:' .. record.request_key) end
end

-- Each key gets an empty member, so that it exists, and its eviction shows.
local function reset(reason)
  call('UNLINK', GRANTS, CLAIMS, CURRENT, LIVE, LAPSED, FINISHED, FREED)
  call('HSET', GRANTS, '', '')
  call('ZADD', CLAIMS, 0, '')
  call('ZADD', CURRENT, 0, '')
  for _, timers in ipairs({ LIVE, LAPSED, FINISHED }) do call('ZADD', timers, '+inf', '') end
  event('recover').reason = reason
  last_reset = last_event
  call('HSET', META, 'version', VERSION, 'identity', identity, 'last_reset', digits(last_reset))
end

local function finish(record, ending)
  take(record)
  local is_ended = ending.how == 'released' or ending.how == 'revoked'
  local new = event(ending.how == 'released' and 'release' or is_ended and 'revoke' or 'supersede', record)
  new.held_ms, new.winning_token, new.reason = math.max(now - record.granted_at_ms, 0), ending.winning_token, ending.reason
  new.outcome = ending.how == 'released' and 'ended' or nil
  record.state, record.finished_at_ms, record.ending = is_ended and 'ended' or 'superseded', now, ending
  free(record)
  return put(record)
end

local function advance()
  for _, token in ipairs(call('ZRANGEBYSCORE', LIVE, '-inf', digits(now), 'LIMIT', 0, limits.sweep)) do
    local record = get(token)
    take(record)
    record.state = 'lapsed'
    event('lapse', record).at_ms = record.expires_at_ms
    free(record)
    put(record)
  end
  for _, kind in ipairs({ { LAPSED, bounds.lapsed }, { FINISHED, bounds.finished } }) do
    local timers, most = kind[1], kind[2]
    local due = math.max(call('ZCARD', timers) - 1 - most, call('ZCOUNT', timers, '-inf', digits(now - bounds.retain_ms)))
    for _, token in ipairs(due > 0 and call('ZRANGE', timers, 0, math.min(due, limits.sweep) - 1) or {}) do
      take(get(token))
      call('HDEL', GRANTS, token)
    end
  end
end

-- Comparisons

local function covers(wide, name)
  return wide == name or string.sub(name, 1, #wide + 1) == wide .. '/'
end

local function any_covers(wides, name)
  for _, wide in ipairs(wides) do
    if covers(wide, name) then return true end
  end
end

local function in_reach(scopes, scope)
  if not scopes then return true end
  for _, pattern in ipairs(scope and scopes or {}) do
    local is_prefix = string.sub(pattern, -1) == '*'
    if scope == pattern or is_prefix and string.sub(scope, 1, #pattern - 1) == string.sub(pattern, 1, -2) then
      return true
    end
  end
end

-- Outcomes

local function outcome(name, fields)
  return '{"outcome":"' .. name .. '"' .. (fields and ',' .. fields or '') .. '}'
end

local function done(json)
  return outcome('done', '"record":' .. json)
end

local function finished(record)
  return outcome('finished', '"record":' .. encode(record))
end

-- The record, or else nil and the outcome.
local function find(token, proof_hash, scopes)
  local record = get(token)
  if not record or proof_hash and record.proof_hash ~= proof_hash then
    return nil, outcome('unknown', '"token":' .. digits(token)), true
  end
  if not in_reach(scopes, record.scope) then return nil, outcome('out_of_scope') end
  return record
end

local function find_current(grant, scopes)
  local record, refused = find(grant.token, grant.proof_hash, scopes)
  if record and not is_current(record) then return nil, finished(record) end
  return record, refused
end

-- Visits the claims from `first` up to `last`, a few at a time, until `visit` returns something.
local function each_claim(first, last, visit)
  local from = '[' .. first
  repeat
    local claims = call('ZRANGEBYLEX', CLAIMS, from, '(' .. last, 'LIMIT', 0, 100)
    for _, claim in ipairs(claims) do
      local stop = visit(string.match(claim, '%z(%Z*)%z(%d+)$'))
      if stop then return stop end
      from = '(' .. claim
    end
  until #claims < 100
end

-- The grants that `wanted` would supersede, or else nil and the outcome.
local function overlapped(wanted, replaced)
  local found, seen = {}, {}
  local function visit(resource, token)
    if seen[token] then return end
    seen[token] = true
    local other = get(token)
    if is_live(other) and other.token ~= replaced then
      return outcome('held', '"record":' .. encode(other) .. ',"resource":' .. cjson.encode(resource))
    end
    found[#found + 1] = { record = other, resource = resource }
  end
  for _, resource in ipairs(wanted.resources) do
    local name = wanted.scope .. '\0'
    for segment in string.gmatch(resource, '[^/]+') do
      local held = each_claim(name .. segment .. '\0', name .. segment .. '\1', visit)
      if held then return nil, held end
      name = name .. segment .. '/'
    end
    local held = each_claim(name, string.sub(name, 1, -2) .. '0', visit)
    if held then return nil, held end
  end
  return found
end

local function page(op, scopes, name, key, json_of)
  local before, kept, bytes = given(op.before), {}, 0
  local scanned, cursor = 0, before or given(op.after) or 0
  while true do
    local rows = before and call('ZREVRANGEBYSCORE', key, '(' .. digits(cursor), '(0', 'WITHSCORES', 'LIMIT', 0, 100)
      or call('ZRANGEBYSCORE', key, '(' .. digits(cursor), '+inf', 'WITHSCORES', 'LIMIT', 0, 100)
    local is_full = false
    for index = 1, #rows, 2 do
      is_full = #kept >= op.limit or bytes >= limits.page_bytes or scanned >= limits.page_scan
      if is_full then break end
      local json = json_of(rows[index])
      local scope = cjson.decode(json).scope
      scanned, cursor = scanned + 1, tonumber(rows[index + 1])
      if in_reach(scopes, scope) and (not given(op.scope) or op.scope == scope) then
        kept[#kept + 1], bytes = json, bytes + #json
      end
    end
    if is_full or #rows < 200 then
      return outcome(op.op, '"' .. name .. '":[' .. table.concat(kept, ',') .. '],"next":' .. (is_full and digits(cursor) or 'null'))
    end
  end
end

-- Commands

local ops = {}

function ops.acquire(wanted, scopes)
  local repeated = given(wanted.request_key) and call('HGET', GRANTS, 'request:' .. wanted.request_key)
  if repeated then
    local record = get(repeated)
    if record.fingerprint ~= wanted.fingerprint then return outcome('request_differs') end
    return is_current(record) and done(encode(record)) or finished(record)
  end
  if wanted.repeat_only then return outcome('not_repeated') end
  local replaced
  if given(wanted.replaces) then
    local old, refused = find_current(wanted.replaces, scopes)
    if not old then return refused end
    for _, held in ipairs(old.resources) do
      if old.scope ~= wanted.scope or not any_covers(wanted.resources, held) then return outcome('not_wider') end
    end
    replaced = old.token
  end
  local losers, held = overlapped(wanted, replaced)
  if not losers then return held end
  -- At least the clock, so that no loss of data can repeat a token.
  local token = math.max(counter + 1, now_us)
  if token > limits.token_max or call('ZCARD', LIVE) - 1 >= bounds.live then return outcome('full') end
  counter = token
  for _, loser in ipairs(losers) do
    finish(loser.record, { how = 'superseded', resource = loser.resource, winning_token = token, holder = wanted.holder })
  end
  local record = {
    token = token, scope = wanted.scope, resources = wanted.resources, holder = wanted.holder, state = 'live',
    ttl_ms = wanted.ttl_ms, granted_at_ms = now, renewed_at_ms = now, expires_at_ms = now + wanted.ttl_ms,
    salt = wanted.salt, proof_hash = wanted.proof_hash,
    request_key = given(wanted.request_key), fingerprint = given(wanted.fingerprint),
  }
  event('grant', record).ttl_ms = wanted.ttl_ms
  return done(put(record))
end

function ops.renew(op, scopes)
  local record, refused = find_current(op.grant, scopes)
  if not record then return refused end
  take(record)
  local new = event(is_live(record) and 'renew' or 'resume', record)
  record.ttl_ms = given(op.ttl_ms) or record.ttl_ms
  new.ttl_ms, new.gap_ms = record.ttl_ms, math.max(now - record.renewed_at_ms, 0)
  record.state, record.renewed_at_ms, record.expires_at_ms = 'live', now, now + record.ttl_ms
  return done(put(record))
end

function ops.release(op, scopes)
  local record, refused = find(op.grant.token, op.grant.proof_hash, scopes)
  if not record then return refused end
  if not is_current(record) or op.resumable and record.state == 'lapsed' then return done(encode(record)) end
  if op.resumable then
    take(record)
    record.state, record.expires_at_ms = 'lapsed', math.min(record.expires_at_ms, now)
    event('release', record).outcome = 'resumable'
    free(record)
    return done(put(record))
  end
  local only, given_up, kept = given(op.resources), {}, {}
  for _, held in ipairs(only and record.resources or {}) do
    for _, name in ipairs(only) do
      if covers(held, name) and held ~= name then return outcome('not_whole', '"resource":' .. cjson.encode(name)) end
    end
    table.insert(any_covers(only, held) and given_up or kept, held)
  end
  if #kept == 0 then return done(finish(record, { how = 'released' })) end
  if #given_up == 0 then return done(encode(record)) end
  take(record)
  local new = event('release', record)
  new.outcome, record.resources = 'partial', kept
  list_in(new, given_up)
  free(record)
  return done(put(record))
end

function ops.check(op, scopes)
  local floor, marked = given(op.floor), given(op.marked)
  local record, refused, is_unknown = find(op.grant.token, op.grant.proof_hash, scopes)
  -- `fence-hook doctor` asks about the last token there is, with nothing to write.
  local is_a_self_test = op.grant.token == 2 ^ 53 - 1 and #op.writes == 0
  if is_unknown and not is_a_self_test then
    local new = event('check')
    local scope = (get(op.grant.token) or marked or {}).scope
    new.token, new.outcome, new.scope = op.grant.token, 'fenced', in_reach(scopes, scope) and scope or nil
    list_in(new, op.writes)
    new.push = push_of(op)
  end
  if not record then return refused end
  counter = math.max(counter, floor or 0)
  if floor and marked and is_current(record) and record.token < floor
      and record.scope == marked.scope and any_covers(record.resources, marked.resource) then
    finish(record, { how = 'outranked', resource = marked.resource, winning_token = floor })
  end
  local new = event('check', record)
  new.outcome, new.winning_token = is_current(record) and 'ok' or 'fenced', (record.ending or {}).winning_token
  list_in(new, op.writes)
  new.push = push_of(op)
  return is_current(record) and done(encode(record)) or finished(record)
end

function ops.revoke(op, scopes)
  local record, refused = find(op.token, nil, scopes)
  if not record then return refused end
  return done(is_current(record) and finish(record, { how = 'revoked', reason = op.reason }) or encode(record))
end

function ops.abandon(op)
  local record, refused = find_current({ token = op.token })
  if not record then return refused end
  take(record)
  record.request_key = nil
  return done(finish(record, { how = 'released' }))
end

function ops.recover(op)
  counter = math.max(counter, op.floor)
  reset('an admin recovered the store')
  return outcome('nothing')
end

function ops.leases(op, scopes)
  return page(op, scopes, 'records', CURRENT, function(token) return call('HGET', GRANTS, token) end)
end

function ops.events(op, scopes)
  return page(op, scopes, 'events', EVENTS, function(json) return json end)
end

function ops.ping()
  return outcome('nothing')
end

-- The round

-- If an event that this issuer has seen is gone, and was not trimmed, so is what it did. Another
-- issuer may have added later events since, so the highest id alone would not show it.
local seen = digits(round.seen_event)
local has_gone_back = last_event < round.seen_event
  or last_reset < round.seen_event and call('ZCOUNT', EVENTS, seen, seen) == 0 and call('ZCOUNT', EVENTS, '-inf', seen) > 0
local lost = not meta[1] and 'Redis holds no earlier grants'
  or meta[2] ~= identity and 'Redis has restarted, failed over, or changed its replication id'
  or call('EXISTS', GRANTS, CLAIMS, CURRENT, LIVE, LAPSED, FINISHED) < 6 and 'Redis has lost a key'
  or has_gone_back and 'Redis has gone back to older data'
counter, last_event = math.max(counter, round.seen_counter), math.max(last_event, round.seen_event)
if lost then reset(lost) end
advance()

local outcomes = {}
for index, command in ipairs(round.commands) do
  outcomes[index] = ops[command.op.op](command.op, given(command.scopes))
end

for index, new in ipairs(events) do
  events[index] = encode(new)
  call('ZADD', EVENTS, digits(new.id), events[index])
end
if #events > 0 then call('ZREMRANGEBYRANK', EVENTS, 0, -bounds.events - 1) end
if has_freed then call('ZREMRANGEBYRANK', FREED, 0, -FREED_KEPT - 1) end
if counter ~= saved_counter or last_event ~= saved_event then
  call('HSET', META, 'counter', digits(counter), 'last_event', digits(last_event))
end

local freed = call('ZRANGEBYSCORE', FREED, '(' .. seen, '+inf')
local is_any_freed = last_reset > round.seen_event or #freed >= FREED_KEPT
return {
  digits(counter),
  digits(last_event),
  '{"now":' .. digits(now)
    .. ',"outcomes":[' .. table.concat(outcomes, ',')
    .. '],"events":[' .. table.concat(events, ',')
    .. '],"freed":' .. (is_any_freed and 'null' or '[' .. table.concat(freed, ',') .. ']')
    .. ',"counts":{"live":' .. call('ZCARD', LIVE) - 1 .. ',"lapsed":' .. call('ZCARD', LAPSED) - 1 .. '}}',
}
