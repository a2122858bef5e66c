-- End the fetch of a robots.txt, or one step of it.
--
-- args: worker; token; policy; room (see ../include/room.lua); ttl; and one of copy ({body, stamp,
--   delay}), redirect ({url, hops, wait, tries}), setback (with is_elsewhere if another domain gave
--   it) or excuse ({reason, detail})
-- result: true. A token that the worker no longer holds changes nothing.

local budgets, origins, robots = require('budgets'), require('origins'), require('robots')
local trouble, cache, room = require('trouble'), require('cache'), require('room')

local stored = call('HGET', P .. 'slots:' .. args.worker, args.token)
if not stored then return commit(true) end
call('HDEL', P .. 'slots:' .. args.worker, args.token)
local permit = unpacked(stored)
local name, origin, state = permit.origin, origins.change(permit.origin), budgets.release(permit)

origin.redirect = args.redirect
if args.redirect then
  origin.redirect.time = now + args.redirect.wait
elseif args.copy then
  room.make()
  origin.valid, origin.stamp, origin.delay = now + args.ttl, args.copy.stamp, args.copy.delay
  origin.stale, origin.robots_trouble, state.level = nil, nil, nil
  if origin.first then budgets.allow_first_page(state) end
else
  if args.setback and not args.is_elsewhere then budgets.back_off(state, permit, args.setback) end
  if origin.stamp then
    robots.keep_stale(origin, args.ttl)
  elseif args.setback then
    origin.robots_trouble = trouble.note(origin.robots_trouble, name, origin, args.setback, permit.time, true)
  else
    origin.excuse = args.excuse
  end
end
if not args.redirect then origin.first = nil end
if origin.stamp and origin.stamp ~= '' then
  cache.keep_robots(origin.stamp, args.copy and args.copy.body, floor(now + args.policy.origin_memory))
end
robots.end_fetch(name)
return commit(true)
