-- Finding grants, and saying what was found.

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

local function outcome(name, fields)
  return '{"outcome":"' .. name .. '"' .. (fields and ',' .. fields or '') .. '}'
end

local function done(json)
  return '{"outcome":"done","record":' .. json .. '}'
end

local function finished(record)
  return outcome('finished', '"record":' .. encode(record))
end

-- The record, or else nil and the outcome.
local function find(token, proof_hash, scopes)
  local record = get(token)
  if not record or proof_hash and record.proof_hash ~= proof_hash then
    local is_from_before = meta.reset_reason and token <= state.reset_counter
    local since = is_from_before and cjson.encode({ at_ms = state.reset_at, reason = meta.reset_reason })
    return nil, outcome('unknown', '"token":' .. digits(token) .. ',"reset":' .. (since or 'null')), true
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
    local claims = call('ZRANGEBYLEX', CLAIMS, from, '(' .. last, 'LIMIT', '0', '100')
    for _, claim in ipairs(claims) do
      local stop = visit(string.match(claim, '%z(%Z*)%z(%d+)$'))
      if stop then return stop end
      from = '(' .. claim
    end
  until #claims < 100
end

local function any_claim(name, last_byte)
  return deferred[name] or call_now('ZRANGEBYLEX', CLAIMS, '[' .. name, '(' .. name .. last_byte, 'LIMIT', '0', '1')[1]
end

-- The usual case in one call: nobody has the resource, a name above it or one beneath it. It may
-- also say no when in doubt, as for `x` beside `x-1`.
local function is_plainly_free(scope, resource)
  local name = scope .. '\0' .. resource
  local parent = string.match(name, '^%Z*%z.*/')
  if parent and not clear_above[parent] then
    local slash = string.find(name, '/', #scope + 2, true)
    while slash do
      local above = string.sub(name, 1, slash - 1)
      if not unclaimed[above] and any_claim(above, '\1') then return false end
      unclaimed[above] = true
      slash = string.find(name, '/', slash + 1, true)
    end
    clear_above[parent] = true
  end
  -- A name that has been looked up may have a deferred claim beneath it.
  return unclaimed[name] == nil and not any_claim(name, '0')
end

local function are_plainly_free(wanted)
  for index = 1, #wanted.resources do
    if not is_plainly_free(wanted.scope, wanted.resources[index]) then return false end
  end
  return true
end

-- The grants that `wanted` would supersede, or else nil and the outcome.
local function overlapped(wanted, replaced)
  local found, seen = {}, {}
  local function visit(resource, token)
    if seen[token] then return end
    seen[token] = true
    local other = get(token)
    rein_in(other)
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
