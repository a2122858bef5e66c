-- Copy a rule from the home shard.
--
-- args: field; value (empty to remove the rule)
-- result: true

require('rules').set(args.field, args.value)
return commit(true)
