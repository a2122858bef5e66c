-- Take a turn in one of a Scrapy project's named download slots.
--
-- args: slot; delay (from this turn to the next); is_taken (false to ask only)
-- result: milliseconds until the slot has a turn to give, which is 0 if it had one

local key = P .. 'slot:' .. args.slot
local wait = call('PTTL', key)
if wait > 0 then return commit(wait) end
if args.is_taken then call('SET', key, '', 'PX', math.ceil(args.delay)) end
return commit(0)
