-- Home shard. Make sure that the job stream has its consumer group, and remove finished jobs.
--
-- args: group; done (job ids, if any)
-- result: true

redis.pcall('XGROUP', 'CREATE', P .. 'jobs', args.group, '0', 'MKSTREAM')
if args.done then
  call('XACK', P .. 'jobs', args.group, unpack(args.done))
  call('XDEL', P .. 'jobs', unpack(args.done))
end
return commit(true)
