-- Page caps. A lease takes a place, and gives it back unless it ends as a page. The Redis monitor
-- shares a crawl's `max_pages` out among the shards as grants. Places are counted without a cap too,
-- since a later command may set one.

local function places_left(run)
  return run.max_pages > 0 and run.granted - run.returned - run.used or math.huge
end

local function give_back_place(run, lease, is_page)
  if lease.placed and not is_page then run.used = run.used - 1 end
  if lease.capped and run.state ~= 'closed' then
    if is_page then
      call('HINCRBY', P .. 'caps:' .. run.id, 'pages ' .. lease.capped, '1')
    else
      call('HINCRBY', P .. 'caps:' .. run.id, lease.capped, '-1')
    end
  end
end
