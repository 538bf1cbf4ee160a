-- Events, and the list of freed grants by which one issuer wakes another's waiters.

local FREED_KEPT = 2000
-- A new event is a table, or for a grant already JSON.
local events, event_ids, has_freed = {}, {}, false
local hushed = {}
for _, key_id in ipairs(round.hushed) do hushed[key_id] = true end

-- As many as an event has room for, or nil for none: cjson would write an empty list as {}.
local function first_few(resources)
  local few, bytes = {}, 0
  for index = 1, math.min(#resources, limits.event_resources) do
    bytes = bytes + #resources[index]
    if index > 1 and bytes > limits.event_name_bytes then break end
    few[index] = resources[index]
  end
  return #few > 0 and few or nil
end

local function list_in(event, named, total)
  local more = total - (named and #named or 0)
  event.resources, event.more_resources = named, more > 0 and more or nil
end

local function push_of(op)
  local push = given(op.push)
  return push and {
    commits = #push.commits > 0 and push.commits or nil,
    discards = #push.discards > 0 and push.discards or nil,
    refused = push.refused,
  }
end

-- Ids follow the clock, like tokens, so that they keep rising when data is lost.
local function next_event_id()
  state.last_event = math.max(state.last_event + 1, now_us)
  event_ids[#event_ids + 1] = digits(state.last_event)
  return event_ids[#event_ids]
end

local function event(kind, record, resources)
  next_event_id()
  local new = { id = state.last_event, at_ms = now, kind = kind }
  if record then
    resources = resources or record.resources
    new.token, new.scope, new.holder, new.key_id = record.token, record.scope, record.holder, record.key_id
    list_in(new, not hushed[record.key_id] and first_few(resources) or nil, #resources)
  end
  events[#events + 1] = new
  return new
end

local function free(record)
  has_freed = true
  call_later('ZADD', FREED, digits(state.last_event), digits(record.token))
end

-- Forgets the oldest events until the rest fit. At maxmemory, the events may not grow.
local function trim_events(most_bytes)
  local count = call('ZCARD', EVENTS)
  while count > 1 and (count > bounds.events or state.event_bytes > most_bytes) do
    local forgotten = 0
    for _, json in ipairs(call('ZRANGE', EVENTS, 0, math.min(math.max(count - bounds.events, 16), count - 1) - 1)) do
      if count <= bounds.events and state.event_bytes <= most_bytes then break end
      if state.uncounted_events > 0 then
        state.uncounted_events = state.uncounted_events - 1
      else
        state.event_bytes = math.max(state.event_bytes - #json, 0)
      end
      count, forgotten = count - 1, forgotten + 1
    end
    call('ZREMRANGEBYRANK', EVENTS, 0, forgotten - 1)
  end
end

-- Leaves in `events` what the issuer is told: the JSON, or for a grant only the id.
local function save_events()
  local most_bytes = is_out_of_memory and math.max(state.event_bytes, limits.page_bytes) or bounds.event_bytes
  for index, new in ipairs(events) do
    local json = type(new) == 'table' and encode(new) or new
    state.event_bytes = state.event_bytes + #json
    call_later('ZADD', EVENTS, event_ids[index], json)
    events[index] = type(new) == 'table' and json or event_ids[index]
  end
  if #events > 0 then trim_events(most_bytes) end
  if has_freed then call('ZREMRANGEBYRANK', FREED, 0, -FREED_KEPT - 1) end
end
