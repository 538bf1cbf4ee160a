-- Incidents, as in store/ledger/cases.rs.
--
-- CASES maps a token to its case, and `bytes:GROUP` to the size of a group. CASE_ORDER has the
-- members `GROUP:ID:TOKEN`. Each case is also in the group `all`.

local function is_current(record)
  return record.state == 'live' or record.state == 'lapsed'
end

local function was_lost_in_silence(record)
  local ending = record.ending or {}
  local was_taken = ending.how == 'revoked' or ending.how == 'superseded' and not ending.widened
  local was_paused = record.expires_at_ms < record.renewed_at_ms + record.ttl_ms
  return was_taken and not was_paused and record.finished_at_ms >= record.expires_at_ms
end

local function ended_badly(record)
  local how = (record.ending or {}).how
  return how == 'revoked' or how == 'outranked' or was_lost_in_silence(record)
end

local function group_of(case)
  local is_routine = not case.back_at_ms and case.refused_count == 0 and (case.grant.ending or {}).how == 'superseded'
  return (is_routine and 'routine-' or 'notable-') .. (case.grant.key_id or '')
end

-- The case, and its size.
local function get_case(token)
  local json = call_now('HGET', CASES, padded(token))
  if json then return cjson.decode(json), #json end
end

-- Enters a case in its two groups, or with a negative `size` takes it out. Returns their sizes.
local function file_case(case, size)
  local sizes = {}
  for index, group in ipairs({ group_of(case), 'all' }) do
    local member = group .. ':' .. padded(case.id) .. ':' .. padded(case.grant.token)
    if size > 0 then call_now('ZADD', CASE_ORDER, '0', member) else call_now('ZREM', CASE_ORDER, member) end
    sizes[index] = call_now('HINCRBY', CASES, 'bytes:' .. group, digits(size))
  end
  return unpack(sizes)
end

local function forget_case(token)
  local case, size = get_case(token)
  if not case then return end
  file_case(case, -size)
  call_now('HDEL', CASES, padded(token))
end

local function trim_cases(group, most)
  while tonumber(call_now('HGET', CASES, 'bytes:' .. group)) > most do
    local oldest = call_now('ZRANGEBYLEX', CASE_ORDER, '(' .. group .. ':', '(' .. group .. ';', 'LIMIT', 0, 1)[1]
    if not oldest then return end
    -- Also by itself, so that the loop ends even if Redis has evicted the case.
    call_now('ZREM', CASE_ORDER, oldest)
    forget_case(tonumber(string.sub(oldest, -16)))
  end
end

local function put_case(case)
  forget_case(case.grant.token)
  local json = encode(case)
  call_now('HSET', CASES, padded(case.grant.token), json)
  local in_group, in_all = file_case(case, #json)
  local most = case.grant.key_id and share.incident_bytes or bounds.incident_bytes / 2
  if in_group > most then trim_cases(group_of(case), most) end
  if in_all > bounds.incident_bytes then trim_cases('all', bounds.incident_bytes) end
end

local function publish(case)
  state.last_case = math.max(state.last_case + 1, now_us)
  case.id, case.at_ms = state.last_case, now
  put_case(case)
end

-- `case` brought up to date with `record`, or a new one.
local function draft(case, record)
  case = case or { refused_count = 0 }
  case.grant = {}
  for key, value in pairs(record) do case.grant[key] = value end
  case.grant.resources = first_few(record.resources)
  return case
end

local function note_end(record)
  local case = get_case(record.token)
  if ended_badly(record) then
    publish(draft(case, record))
  elseif case then
    put_case(draft(case, record))
  end
end

-- The hook and `git fence` may both report one refusal.
local function repeats(last, push)
  if not (last and last.push and push and push.refused and push.commits) then return false end
  if now - last.at_ms >= limits.same_refusal_ms then return false end
  local first = push.commits[1]
  for _, change in ipairs(last.push.commits or {}) do
    if change.ref == first.ref and change.old == first.old and change.new == first.new then return true end
  end
end

-- The holder has asked about its grant, by `check` if that is given.
local function note_request(record, check)
  local push = check and push_of(check)
  local code = push and push.refused
  if not is_current(record) then code = check and (push or #check.writes > 0) and 'FENCED' end
  if not code and not ended_badly(record) then return end
  local case = draft(get_case(record.token), record)
  local is_back = ended_badly(record) and not case.back_at_ms
  if is_back then case.back_at_ms = now end
  local refused = case.refused or {}
  if code and not repeats(refused[#refused], push) then
    case.refused, case.refused_count = refused, case.refused_count + 1
    if #refused < limits.incident_refusals then
      refused[#refused + 1] = { at_ms = now, code = code, resources = first_few(check.writes), push = push }
    end
  elseif not is_back then
    return
  end
  publish(case)
end
