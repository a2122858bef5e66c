-- Read an origin's robots.txt.
--
-- args: origin
-- result: its compressed text, or false

return commit(call('HGET', P .. 'origin:' .. args.origin, 'robots'))
