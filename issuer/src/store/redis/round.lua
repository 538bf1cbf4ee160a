-- The round itself.

-- If an event that this issuer has seen is gone, and was not trimmed, so is what it did. Another
-- issuer may have added later events since, so the highest id alone would not show it.
local seen = digits(round.seen_event)
local has_gone_back = state.last_event < round.seen_event
  or state.last_reset < round.seen_event and call('ZCOUNT', EVENTS, seen, seen) == 0
    and call('ZCOUNT', EVENTS, '-inf', seen) > 0
local lost = not meta.version and 'Redis holds no earlier grants: it is new, was flushed, or has restarted without its data'
  or meta.identity ~= identity and 'Redis has restarted, failed over, or changed its replication id'
  or call('EXISTS', GRANTS, CLAIMS, CURRENT, LIVE, LAPSED, FINISHED) < 6 and 'Redis has lost a key'
  or has_gone_back and 'Redis has gone back to older data'
if state.counted_event ~= state.last_event then
  start_accounts()
  state.event_bytes, state.uncounted_events = 0, call('ZCARD', EVENTS)
end
state.counter, state.last_event = math.max(state.counter, round.seen_counter), math.max(state.last_event, round.seen_event)
if lost then reset(lost) end
follow_clock()
advance()

local outcomes, texts = {}, 2
for index, command in ipairs(round.commands) do
  outcomes[index] = ops[command.op](command, command.scopes, texts)
  if command.op == 'acquire' then texts = texts + 2 end
end

save_events()
save_accounts()
state.counted_event = state.last_event
-- An idle round writes nothing, not even the time.
if #events > 0 then state.clock = now end
for _, name in ipairs(NUMBERS) do
  if state[name] ~= (tonumber(meta[name]) or 0) then call_later('HSET', META, name, digits(state[name])) end
end

local freed = call('ZRANGEBYSCORE', FREED, '(' .. seen, '+inf')
local is_any_freed = state.last_reset > round.seen_event or #freed >= FREED_KEPT
return {
  digits(state.counter),
  digits(state.last_event),
  table.concat(outcomes, '\n'),
  table.concat(events, '\n'),
  '{"now":' .. now_text
    .. ',"freed":' .. (is_any_freed and 'null' or '[' .. table.concat(freed, ',') .. ']')
    .. ',"counts":{"live":' .. call('ZCARD', LIVE) - 1 .. ',"lapsed":' .. call('ZCARD', LAPSED) - 1
    .. '},"store_id":' .. digits(state.last_reset)
    .. ',"is_out_of_memory":' .. tostring(is_out_of_memory == true) .. '}',
}
