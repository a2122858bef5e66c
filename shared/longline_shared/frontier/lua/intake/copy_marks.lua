-- Give this shard's place in a source a second name, unless that has a place already.
--
-- args: source; name
-- result: true

for _, kind in ipairs({'', 'spilling '}) do
  local mark = call('HGET', P .. 'marks', kind .. args.source)
  if mark then call('HSETNX', P .. 'marks', kind .. args.name, mark) end
end
return commit(true)
