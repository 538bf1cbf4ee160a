-- The commands that change grants.

local ops = {}
local NOBODY = {}

-- What the new grants of this round with one length of lease have in common.
local leases = {}
local function lease_of(ttl_ms)
  if not leases[ttl_ms] then
    local expires = digits(now + ttl_ms)
    local fields = ',"state":"live","granted_at_ms":' .. now_text .. ',"renewed_at_ms":' .. now_text
      .. ',"expires_at_ms":' .. expires .. ',"counted":' .. digits(state.epoch) .. ','
    leases[ttl_ms] = { expires = expires, fields = fields }
  end
  return leases[ttl_ms]
end

-- `texts` is the place in ARGV of the fields of its record and of its event. The outcome of a new
-- grant is only its token, since the issuer knows the rest.
function ops.acquire(wanted, scopes, texts)
  local repeated = wanted.request_key and call_now('HGET', GRANTS, 'request:' .. wanted.request_key)
  if repeated then
    local record = get(repeated)
    if record.fingerprint ~= wanted.fingerprint then return outcome('request_differs') end
    return is_current(record) and done(encode(record)) or finished(record)
  end
  if wanted.repeat_only then return outcome('not_repeated') end
  local replaced
  if wanted.replaces then
    local old, refused = find_current(wanted.replaces, scopes)
    if not old then return refused end
    for _, held in ipairs(old.resources) do
      if old.scope ~= wanted.scope or not any_covers(wanted.resources, held) then return outcome('not_wider') end
    end
    replaced = old.token
  end
  local is_plain, losers, held = are_plainly_free(wanted), NOBODY, nil
  if not is_plain then losers, held = overlapped(wanted, replaced) end
  if not losers then return held end
  local limit = limit_for(wanted)
  if limit then return outcome('full', '"limit":' .. limit) end
  -- At least the clock, so that no loss of data can repeat a token.
  state.counter = math.max(state.counter + 1, now_us)
  for _, loser in ipairs(losers) do
    finish(loser.record, {
      how = 'superseded', resource = loser.resource, winning_token = state.counter, holder = wanted.holder,
      widened = loser.record.token == replaced or nil,
    })
  end
  -- Encoding would be most of the work, so the issuer has sent the known fields as JSON.
  local token, lease, id = digits(state.counter), lease_of(wanted.ttl_ms), next_event_id()
  events[#events + 1] = '{"id":' .. id .. ',"at_ms":' .. now_text .. ',"kind":"grant","token":' .. token
    .. ',' .. ARGV[texts + 1] .. '}'
  wanted.state = 'live'
  store(wanted, '{"token":' .. token .. lease.fields .. ARGV[texts] .. '}', token, lease.expires, is_plain)
  make_room(wanted.key_id)
  return token
end

function ops.renew(op, scopes)
  local record, refused = find(op.grant.token, op.grant.proof_hash, scopes)
  if not record then return refused end
  note_request(record)
  if not is_current(record) then return finished(record) end
  take(record)
  local new = event(is_live(record) and 'renew' or 'resume', record)
  record.ttl_ms = given(op.ttl_ms) or record.ttl_ms
  new.ttl_ms, new.gap_ms = record.ttl_ms, math.max(now - record.renewed_at_ms, 0)
  record.state, record.renewed_at_ms, record.expires_at_ms = 'live', now, now + record.ttl_ms
  return done(put(record))
end

local function release(op, record)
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
  event('release', record, given_up).outcome = 'partial'
  record.resources = kept
  free(record)
  return done(put(record))
end

function ops.release(op, scopes)
  local record, refused = find(op.grant.token, op.grant.proof_hash, scopes)
  if not record then return refused end
  note_request(record)
  local released = release(op, record)
  make_room(record.key_id)
  return released
end

-- After a check of a grant that is forgotten, or never was.
local function note_unknown(op, scopes)
  local record = (get_case(op.grant.token) or {}).grant
  local fits = record and (op.grant.proof_hash or record.proof_hash) == record.proof_hash
  if fits and not is_current(record) and in_reach(scopes, record.scope) then
    note_request(record, op)
  end
  if not op.records_unknown then return end
  local new = event('check')
  local scope = (get(op.grant.token) or given(op.marked) or {}).scope
  new.token, new.outcome, new.scope = op.grant.token, 'fenced', in_reach(scopes, scope) and scope or nil
  list_in(new, first_few(op.writes), #op.writes)
  new.push = push_of(op)
end

function ops.check(op, scopes)
  local floor, marked = given(op.floor), given(op.marked)
  local record, refused, is_unknown = find(op.grant.token, op.grant.proof_hash, scopes)
  if is_unknown then note_unknown(op, scopes) end
  if not record then return refused end
  state.counter = math.max(state.counter, floor or 0)
  if floor and marked and is_current(record) and record.token < floor
      and record.scope == marked.scope and any_covers(record.resources, marked.resource) then
    finish(record, { how = 'outranked', resource = marked.resource, winning_token = floor })
  end
  if not hushed[record.key_id] then
    local new = event('check', record, op.writes)
    new.outcome, new.winning_token = is_current(record) and 'ok' or 'fenced', (record.ending or {}).winning_token
    new.push = push_of(op)
  end
  note_request(record, op)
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
  if record.request_key then call('HDEL', GRANTS, 'request:' .. record.request_key) end
  record.request_key = nil
  return done(finish(record, { how = 'released' }))
end

function ops.recover(op)
  state.counter = math.max(state.counter, op.floor)
  reset('an admin recovered the store')
  return outcome('nothing')
end

function ops.ping()
  if is_out_of_memory then return outcome('full', '"limit":"redis_memory"') end
  if write_error then error(probe) end
  return outcome('nothing')
end
