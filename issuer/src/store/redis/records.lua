-- Records and their indexes.

-- How many grants are live, once that has been asked.
local live_count
-- What this round knows of claims, by `scope NUL resource`. It spares most acquires all but one call.
-- `unclaimed` has each name that was looked up as lying above another, and whether it is still free.
-- `clear_above` has the names that are free together with all above them.
-- `deferred` has the names whose claims may not have been sent yet.
local unclaimed, clear_above, deferred = {}, {}, {}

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

-- `json`, `token` and `time` are the record, its token and its timer as text. `is_plain` says that
-- `is_plainly_free` has just said so of all its resources.
local function store(record, json, token, time, is_plain)
  call_later('HSET', GRANTS, token, json)
  call_later('ZADD', timers_of(record), time, token)
  if is_current(record) then
    call_later('ZADD', CURRENT, token, token)
    for index = 1, #record.resources do
      local name = record.scope .. '\0' .. record.resources[index]
      if unclaimed[name] then unclaimed[name], clear_above = false, {} end
      if is_plain then
        deferred[name] = true
        call_later('ZADD', CLAIMS, '0', name .. '\0' .. token)
      else
        call_now('ZADD', CLAIMS, '0', name .. '\0' .. token)
      end
    end
  end
  if record.request_key then call_now('HSET', GRANTS, 'request:' .. record.request_key, token) end
  if live_count and record.state == 'live' then live_count = live_count + 1 end
  count(record, 1)
  return json
end

local function put(record)
  record.counted = state.epoch
  return store(record, encode(record), digits(record.token), digits(record.finished_at_ms or record.expires_at_ms))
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
  if live_count and record.state == 'live' then live_count = live_count - 1 end
  if record.counted == state.epoch then count(record, -1) end
end

local function forget(record)
  take(record)
  call('HDEL', GRANTS, digits(record.token))
end

-- Each key gets an empty member, so that it exists, and its eviction shows.
local function reset(reason)
  call('UNLINK', GRANTS, CLAIMS, CURRENT, LIVE, LAPSED, FINISHED, FREED)
  call('HSET', GRANTS, '', '')
  call('ZADD', CLAIMS, 0, '')
  call('ZADD', CURRENT, 0, '')
  for _, timers in ipairs({ LIVE, LAPSED, FINISHED }) do call('ZADD', timers, '+inf', '') end
  start_accounts()
  event('recover').reason = reason
  live_count, meta.reset_reason = nil, reason
  state.last_reset, state.reset_at, state.reset_counter = state.last_event, now, math.max(state.counter, now_us - 1)
  call('HSET', META, 'version', VERSION, 'identity', identity, 'reset_reason', reason)
end

local function finish(record, ending)
  take(record)
  local is_ended = ending.how == 'released' or ending.how == 'revoked'
  record.state, record.finished_at_ms, record.ending = is_ended and 'ended' or 'superseded', now, ending
  local new = event(ending.how == 'released' and 'release' or is_ended and 'revoke' or 'supersede', record)
  new.held_ms, new.winning_token, new.reason = math.max(now - record.granted_at_ms, 0), ending.winning_token, ending.reason
  new.outcome = ending.how == 'released' and 'ended' or nil
  new.silent_ms = not is_ended and was_lost_in_silence(record) and now - record.renewed_at_ms or nil
  note_end(record)
  free(record)
  return put(record)
end

-- After the clock was set back, a lease would last longer by as much. It starts again instead.
local function rein_in(record)
  if record.state ~= 'live' or record.expires_at_ms <= now + record.ttl_ms then return end
  take(record)
  record.renewed_at_ms, record.expires_at_ms = now, now + record.ttl_ms
  put(record)
end

-- Goes through the live grants, some in each round. `rewind` in `meta` is how far it has come.
local function follow_clock()
  local cursor = meta.rewind
  if now + limits.clock_slack_ms < math.max(state.clock, round.seen_now) then cursor, state.clock = '0', now end
  if not cursor then return end
  local found = call('ZSCAN', LIVE, cursor, 'COUNT', limits.sweep)
  for index = 1, #found[2], 2 do
    if found[2][index] ~= '' then rein_in(get(found[2][index])) end
  end
  if found[1] == '0' then call('HDEL', META, 'rewind') else call('HSET', META, 'rewind', found[1]) end
end

local function advance()
  for _, token in ipairs(call('ZRANGEBYSCORE', LIVE, '-inf', now_text, 'LIMIT', 0, limits.sweep)) do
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
      forget(get(token))
    end
  end
end

-- The oldest lapsed or finished grant of one key, or without a key of all.
local function oldest(key_id, kind)
  if not key_id then
    local token = call('ZRANGE', kind == 'lapsed' and LAPSED or FINISHED, 0, 0)[1]
    return token ~= '' and get(token)
  end
  local start = key_id .. ':' .. kind
  while true do
    local member = call('ZRANGEBYLEX', OWNED, '(' .. start .. ':', '(' .. start .. ';', 'LIMIT', 0, 1)[1]
    if not member then return end
    local record = get(tonumber(string.sub(member, -16)))
    if record and record.state ~= 'live' then return record end
    call('ZREM', OWNED, member)
  end
end

-- A key pays with its own grants first, and another key's lapsed grant goes last of all.
local function one_too_many(key_id)
  local own = key_id and account_of(key_id)
  if own and own.finished > share.finished then return oldest(key_id, 'finished') end
  if own and own.lapsed > share.lapsed then return oldest(key_id, 'lapsed') end
  if own and own.bytes > share.grant_bytes then return oldest(key_id, 'finished') or oldest(key_id, 'lapsed') end
  if state.bytes <= bounds.grant_bytes then return end
  return oldest(key_id, 'finished') or oldest(nil, 'finished') or oldest(key_id, 'lapsed') or oldest(nil, 'lapsed')
end

local function make_room(key_id)
  for _ = 1, limits.sweep do
    local record = one_too_many(key_id)
    if not record then return end
    forget(record)
  end
end

-- The limit that `wanted` would pass, in JSON, even if all but the live grants were forgotten.
local function limit_for(wanted)
  live_count = live_count or call('ZCARD', LIVE) - 1
  local bytes, own = weight(wanted), wanted.key_id and account_of(wanted.key_id)
  if is_out_of_memory then return '"redis_memory"' end
  if own and own.live >= share.live then return '{"live_of_key":' .. share.live .. '}' end
  if own and own.live_bytes + bytes > share.grant_bytes then return '{"bytes_of_key":' .. share.grant_bytes .. '}' end
  if live_count >= bounds.live then return '{"live":' .. bounds.live .. '}' end
  if state.live_bytes + bytes > bounds.grant_bytes then return '{"bytes":' .. bounds.grant_bytes .. '}' end
  if state.counter >= limits.token_max then return '"tokens"' end
end
