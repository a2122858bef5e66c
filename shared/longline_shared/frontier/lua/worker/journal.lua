-- Home shard. Add to the journal from which another worker would rebuild a seat's feeds. It is given
-- up for good when Redis runs short, or has lost a chunk.
--
-- args: worker; run; number (the seat's); position (how many chunks came before); chunk; room
-- result: false if the worker no longer holds the seat

local run_records, seats, room = require('run_records'), require('seats'), require('room')

local FULLEST = 0.8

local run = run_records.peek(args.run)
local seat = run and run.job.seats[args.number]
if not seat or seat.holder ~= args.worker then return commit(false) end
if seat.lacks_journal then return commit(true) end
if not seat.has_feeds then run_records.load(args.run).job.seats[args.number].has_feeds = true end
local key = seats.journal_key(run, args.number)
local length = call('LLEN', key)
if length > args.position then return commit(true) end
if length == args.position and room.make() < FULLEST then
  call('RPUSH', key, args.chunk)
else
  call('UNLINK', key)
  run_records.load(args.run).job.seats[args.number].lacks_journal = true
end
return commit(true)
