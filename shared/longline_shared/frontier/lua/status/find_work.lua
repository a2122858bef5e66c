-- Find the spiders that have a track due.
--
-- args: spiders
-- result: those of them

local found = {}
for _, spider in ipairs(args.spiders) do
  if call('EXISTS', P .. 'turns:' .. spider) == 1 or first_score(P .. 'tracks:' .. spider) <= now then
    found[#found + 1] = spider
  end
end
return commit(found)
