-- The commands that read a page.

-- `rows_from(cursor)` gives the next entries as a list of JSON and ids in turn, and an empty list
-- at the end. `scope_of(entry)` gives an entry's scope, or true if it is for every scope.
local function page(op, scopes, name, cursor, rows_from, scope_of)
  local kept, bytes, scanned, scanned_bytes = {}, 0, 0, 0
  local function so_far(next_page)
    return outcome(op.op, '"' .. name .. '":[' .. table.concat(kept, ',') .. '],"next":' .. next_page)
  end
  local only = given(op.scope)
  while true do
    local rows = rows_from(cursor)
    if #rows == 0 then return so_far('null') end
    for index = 1, #rows, 2 do
      if #kept >= op.limit or bytes >= limits.page_bytes
          or scanned >= limits.page_scan or scanned_bytes >= limits.page_scan_bytes then
        return so_far(digits(cursor))
      end
      local json = rows[index]
      scanned, scanned_bytes, cursor = scanned + 1, scanned_bytes + #json, tonumber(rows[index + 1])
      local scope = not scopes and not only or scope_of(cjson.decode(json))
      if scope == true or in_reach(scopes, scope) and (not only or only == scope) then
        kept[#kept + 1], bytes = json, bytes + #json
      end
    end
  end
end

function ops.leases(op, scopes)
  local function rows_from(cursor)
    local rows = call('ZRANGEBYSCORE', CURRENT, '(' .. digits(cursor), '+inf', 'WITHSCORES', 'LIMIT', 0, 16)
    for index = 1, #rows, 2 do rows[index] = call('HGET', GRANTS, rows[index]) end
    return rows
  end
  return page(op, scopes, 'records', given(op.after) or 0, rows_from, function(record) return record.scope end)
end

-- The id of the first event that is later than `time`.
local function first_event_after(time)
  local low, high, id = 0, call('ZCARD', EVENTS), limits.token_max
  while low < high do
    local middle = math.floor((low + high) / 2)
    local found = cjson.decode(call('ZRANGE', EVENTS, middle, middle)[1])
    if found.at_ms <= time then low = middle + 1 else high, id = middle, found.id end
  end
  return id
end

function ops.events(op, scopes)
  local before = given(op.before) or given(op.until_ms) and first_event_after(op.until_ms)
  local function rows_from(cursor)
    return before and call('ZREVRANGEBYSCORE', EVENTS, '(' .. digits(cursor), '(0', 'WITHSCORES', 'LIMIT', 0, 100)
      or call('ZRANGEBYSCORE', EVENTS, '(' .. digits(cursor), '+inf', 'WITHSCORES', 'LIMIT', 0, 100)
  end
  local function scope_of(found) return found.kind == 'recover' or found.scope end
  return page(op, scopes, 'events', before or given(op.after) or 0, rows_from, scope_of)
end

function ops.incidents(op, scopes)
  local function rows_from(cursor)
    local rows = {}
    for _, member in ipairs(call('ZREVRANGEBYLEX', CASE_ORDER, '(all:' .. padded(cursor), '(all:', 'LIMIT', 0, 50)) do
      local id, token = string.match(member, '(%d+):(%d+)$')
      local json = call('HGET', CASES, token)
      if json then
        rows[#rows + 1] = json
        rows[#rows + 1] = id
      end
    end
    return rows
  end
  return page(op, scopes, 'cases', given(op.before) or limits.token_max, rows_from, function(case) return case.grant.scope end)
end

function ops.incident(op, scopes)
  local case = get_case(op.token)
  local json = case and in_reach(scopes, case.grant.scope) and encode(case) or ''
  return outcome('incidents', '"cases":[' .. json .. '],"next":null')
end
