-- Some of the places of a run's results.
--
-- args: run; stream; start (how many to pass over); stop
-- result: {start (moved past those that have been dropped), places, total}

local results = require('results')

local dropped, total = results.span(args.run, args.stream)
local start = max(args.start, dropped)
local places = results.read(args.run, args.stream, dropped, start, min(args.stop, total))
return commit({start, places, total})
