-- Copy a rule from the home shard.
--
-- args: field; value (empty to remove the rule)
-- result: true

if args.value == '' then
  call('HDEL', P .. 'rules', args.field)
else
  call('HSET', P .. 'rules', args.field, args.value)
end
return reply(true)
