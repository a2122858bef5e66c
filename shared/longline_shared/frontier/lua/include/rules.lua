-- Operators' rules. A budget is named `domain`, or `domain/host` for a host with a rule or a ban.

local names = require('names')
local rules = {}

local NO_RULE = {}
local has_rules

local function are_any()
  if has_rules == nil then has_rules = call('EXISTS', P .. 'rules') == 1 end
  return has_rules
end

local function read_rule(kind, name)
  return call('HGET', P .. 'rules', kind .. ' ' .. name)
end

-- The rule that names the host, or else the one with the longest `*.suffix` that covers it.
local function host_rule(kind, host)
  local rule, rest = read_rule(kind, host), host:match('%.(.+)')
  while rest and not rule do
    rule, rest = read_rule(kind, '*.' .. rest), rest:match('%.(.+)')
  end
  return rule
end

function rules.budget_of(domain, origin)
  local host = are_any() and names.host_of(origin)
  if host and host ~= domain and (host_rule('rate', host) or host_rule('ban', host)) then
    return domain .. '/' .. host
  end
  return domain
end

-- Returns the budget's own rate rule (empty if it has none), and whether it may not fetch at all.
function rules.of(budget)
  if not are_any() then return NO_RULE, false end
  local domain, host = names.parse_budget(budget)
  local stored = host_rule('rate', host)
  local rule = stored and unpacked(stored) or NO_RULE
  return rule, rule.paused or host_rule('ban', host) or read_rule('ban', domain)
end

-- An empty value removes the rule.
function rules.set(field, value)
  if value == '' then call('HDEL', P .. 'rules', field) else call('HSET', P .. 'rules', field, value) end
end

return rules
