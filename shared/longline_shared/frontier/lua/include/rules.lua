-- Operators' rules. A budget is named `domain`, or `domain/host` for a host with a rule or a ban.

local has_rules

local function read_rule(kind, name)
  if has_rules == nil then has_rules = call('EXISTS', P .. 'rules') == 1 end
  return has_rules and call('HGET', P .. 'rules', kind .. ' ' .. name)
end

-- The rule that names the host, or else the one with the longest `*.suffix` that covers it.
local function host_rule(kind, host)
  local rule, rest = read_rule(kind, host), host:match('%.(.+)')
  while has_rules and rest and not rule do
    rule, rest = read_rule(kind, '*.' .. rest), rest:match('%.(.+)')
  end
  return rule
end

local function host_of(origin)
  return origin:match('//(%b[])') or origin:match('//([^:]-)%.?:') or origin:match('//(.-)%.?$')
end

local function budget_of(domain, origin)
  local host = host_of(origin)
  if host and host ~= domain and (host_rule('rate', host) or host_rule('ban', host)) then
    return domain .. '/' .. host
  end
  return domain
end

local function parse_budget(budget)
  local domain, host = budget:match('^([^/]+)/?(.*)$')
  return domain, host ~= '' and host or domain
end

-- Returns the budget's own rate rule, if it has one, and whether it is banned.
local function rule_of(budget)
  local domain, host = parse_budget(budget)
  local rule = host_rule('rate', host)
  return rule and unpacked(rule), host_rule('ban', host) or read_rule('ban', domain)
end
