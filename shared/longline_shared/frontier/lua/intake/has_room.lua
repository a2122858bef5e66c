-- Whether this shard has room for seeds that can as well wait where they are. The margin lets a
-- batch that has been taken go in whole.
--
-- args: high_water, as for ../worker/admit.lua

return commit(not require('memory').is_past(args.high_water, 0.9))
