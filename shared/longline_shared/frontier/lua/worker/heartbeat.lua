--@include recover
-- Keep a worker's leases alive, and take back any that it does not name: those whose grant never
-- reached it, and those that it gave up.
--
-- args: worker; leases and slots (the tokens that it holds); lease_timeout; leaving
-- result: how many leases went back

local function as_set(tokens)
  local set = {}
  for _, token in ipairs(tokens) do set[token] = true end
  return set
end

if args.leaving then return reply(dismiss(args.worker, false)) end
call('ZADD', P .. 'workers', now + args.lease_timeout, args.worker)
take_back(P .. 'slots:' .. args.worker, as_set(args.slots), return_slot)
return reply(take_back(P .. 'leases:' .. args.worker, as_set(args.leases), return_lease, false))
