-- An origin's trouble: when to probe it, and when a request has waited long enough.
--
-- A trouble has `since` (from when patience counts), `began`, `ended` (its latest failure), `failed`
-- (the start of the latest failed fetch that speaks for the whole origin), `probes` (how many have
-- failed), `next` (the next probe), `asked` (the end of a Retry-After), `backlog`, and the latest
-- setback's `reason` and `detail`. It is `hopeless` or `final` if every setback was, and `begun` if
-- the latest had begun to answer. It `redirects` if the witness does, and `earlier` has the ends of
-- the failures before the latest, newest first. It `is_following` if the next probe is for a
-- redirect's target.

local waiters = require('waiters')
local trouble = {}

local FIRST_WAIT, LONGEST_WAIT, NEWCOMER_WAIT = 1000, 30000, 5000
local STRANGER_PATIENCE, HOPELESS_PATIENCE, PATIENCE_PER_URL = 60000, 10000, 1000
local FEWEST_PROBES, SHORTEST_TROUBLE = 2, 5000
local EVIDENCE_LIFE, LAST_HOPS = 60000, 3

-- After a probe that has not shown the origin to be well.
local function put_off(t, jitter)
  t.earlier = t.redirects and {t.ended, unpack(t.earlier or {}, 1, min(#(t.earlier or {}), LAST_HOPS))} or nil
  t.ended, t.probes, t.probing, t.is_following = now, t.probes + 1, nil, nil
  t.next = now + min(FIRST_WAIT * 2 ^ t.probes, LONGEST_WAIT) * jitter
end

-- After a probe that was redirected. Its target, which is now first in its lane, shares its turn.
function trouble.note_detour(t)
  local is_first_hop = not t.is_following
  if is_first_hop then t.probes = t.probes - 1 end
  put_off(t, 1)
  if is_first_hop then t.is_following, t.next = true, now + FIRST_WAIT end
end

-- Count a failure whose fetch began at `started`. Returns the trouble, which is new if `known` is nil.
function trouble.note(known, name, origin, setback, started, is_conclusive)
  local t = known or {
    since = origin.served and now or started, began = now, failed = 0, probes = -1, backlog = 0,
    hopeless = true, final = true,
  }
  if is_conclusive then t.redirects = setback.redirects or nil end
  put_off(t, setback.jitter)
  -- A trouble that was only presumed may have been one URL's, and uses up no patience.
  if is_conclusive and t.failed == 0 and origin.served then t.since = now end
  t.failed = is_conclusive and started or t.failed
  t.asked = setback.retry_after and now + setback.retry_after
  t.next = max(t.next, t.asked or 0)
  t.reason, t.detail, t.begun = setback.reason, setback.detail, setback.begun
  t.hopeless, t.final = t.hopeless and setback.hopeless, t.final and setback.final
  t.backlog = max(t.backlog, waiters.backlog(name))
  return t
end

-- Until when a request of `run` that came at `arrival` waits. `backlog` is that of its own lane.
function trouble.deadline(t, origin, run, arrival, backlog)
  local patience = run and run.patience
  if not patience then
    local usual = max(t.hopeless and HOPELESS_PATIENCE or STRANGER_PATIENCE, max(t.backlog, backlog) * PATIENCE_PER_URL)
    patience = origin.served and args.policy.patience or min(usual, args.policy.patience)
  end
  return max(t.since, arrival, run and run.retried_at or 0) + patience
end

local function has_failed_since(t, deadline, times)
  return ((t.earlier or {})[times] or 0) >= deadline
end

-- The site may have moved its pages. So before a run gives up on a witness that redirects, its own
-- URLs get a few probes, in which a redirect can be followed.
function trouble.owes_hops(t, deadline)
  return t.redirects and t.failed >= deadline and not has_failed_since(t, deadline, LAST_HOPS)
end

-- It takes a recent failure, of a fetch that began after the deadline, and more than one failure.
-- A run with a patience of its own also takes the site's word for it.
function trouble.has_outlasted(t, deadline, run)
  if run and run.patience and deadline <= now and (t.asked or 0) > now + FIRST_WAIT then return true end
  if t.ended < now - EVIDENCE_LIFE then return false end
  if t.final then return true end
  if t.redirects and not has_failed_since(t, deadline, LAST_HOPS + 1) then return false end
  return t.failed >= deadline and (t.probes >= FEWEST_PROBES or t.failed - t.since >= SHORTEST_TROUBLE)
end

-- The waits double, but there is a probe at the deadline, and soon after a request has come.
function trouble.next_probe(t, deadline, arrival)
  local newcomer = arrival > t.ended and t.ended + NEWCOMER_WAIT or math.huge
  return min(t.next, max(deadline, t.ended + FIRST_WAIT), newcomer)
end

-- Time in which nobody probed the origin says nothing about it, and uses up no patience.
function trouble.catch_up(t)
  local unwatched = now - t.next - EVIDENCE_LIFE
  if unwatched <= 0 then return false end
  t.since, t.next = t.since + unwatched, t.next + unwatched
  if t.is_given_up then t.since, t.probes, t.backlog, t.is_given_up = now, -1, 0, nil end
  return true
end

return trouble
