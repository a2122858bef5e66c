-- Page caps. A lease spends one of its run's quota, and of its domain's, and gives them back unless
-- it ends as a page. The Redis monitor shares a crawl's `max_pages` out among the shards. The quota
-- is counted without a cap too, since a later command may set one.

local quotas = {}

function quotas.left(run)
  return run.max_pages > 0 and run.granted - run.returned - run.used or math.huge
end

-- How many more pages the run may start on the domain, and whether it has all that it may have.
function quotas.left_on_domain(run, domain, cluster_cap)
  local cap = min(run.domain_max_pages > 0 and run.domain_max_pages or math.huge, cluster_cap or math.huge)
  if cap == math.huge then return cap end
  local spent, pages = unpack(call('HMGET', P .. 'caps:' .. run.id, domain, 'pages ' .. domain))
  return cap - (spent or 0), tonumber(pages or 0) >= cap
end

-- A lease is `placed` if it spends the run's quota, and `capped` names the domain whose it spends.
function quotas.spend(run, lease, count)
  if lease.placed then run.used = run.used + count end
  if lease.capped then call('HINCRBY', P .. 'caps:' .. run.id, lease.capped, count) end
end

function quotas.settle(run, lease, is_page)
  if lease.placed and not is_page then run.used = run.used - 1 end
  if lease.capped and run.state ~= 'closed' then
    if is_page then
      call('HINCRBY', P .. 'caps:' .. run.id, 'pages ' .. lease.capped, '1')
    else
      call('HINCRBY', P .. 'caps:' .. run.id, lease.capped, '-1')
    end
  end
end

return quotas
