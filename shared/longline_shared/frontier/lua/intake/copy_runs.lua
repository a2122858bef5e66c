-- Bring this shard's run shards up to date. Closing a run, or filling its page cap, counts all that
-- it has queued as purged at once; ../monitor/maintain_runs.lua then removes it.
--
-- args: create (true only from an intake); runs, each with the fields that are read below
-- result: true

local run_shards, retries = require('run_shards'), require('retries')

for _, record in ipairs(args.runs) do
  local run = run_shards.load(record.id) or args.create and run_shards.create(record.id, record.opened)
  if run then
    if record.memory and run.version == 0 then run.held = require('memory').open_part(record.memory).pages end
    if record.version > run.version then
      run.version, run.state, run.expires = record.version, record.state, record.expires
      run.max_pages, run.domain_max_pages = record.max_pages, record.domain_max_pages
      run.appid, run.patience = record.appid, record.patience
      run.number, run.memory, run.epoch = record.number, record.memory, record.memory and record.epoch
      if record.retries > (run.retries or 0) then
        run.retries = record.retries
        retries.begin(run)
      end
    end
    run.granted, run.full = max(run.granted, record.granted), run.full or record.full
    if not run_shards.accepts(run) and run.queued > 0 then
      if run.state == 'closed' then run.swept = run.queued end
      run_shards.count_purged(run, run.queued)
      run.queued = 0
    end
  end
end
return commit(true)
