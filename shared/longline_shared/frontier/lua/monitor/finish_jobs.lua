-- Home shard. Make sure that the job stream has its consumer group, remove finished jobs, and renew
-- the claim on those that are still being answered.
--
-- args: group; done and held (job ids, if any)
-- result: true

redis.pcall('XGROUP', 'CREATE', P .. 'jobs', args.group, '0', 'MKSTREAM')
if args.done then
  call('XACK', P .. 'jobs', args.group, unpack(args.done))
  call('XDEL', P .. 'jobs', unpack(args.done))
end
if args.held then
  args.held[#args.held + 1] = 'JUSTID'
  call('XCLAIM', P .. 'jobs', args.group, args.group, 0, unpack(args.held))
end
return commit(true)
