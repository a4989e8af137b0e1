-- The list of a population's members, checked, and the errors that name one of them.
local check = require "gtrain.check"
local core = require "gtrain.core"

local members = {}

---A member that differs from the rest. The graph comes first, as in `{ g, data = own }`.
---@class gtrain.MemberOptions
---@field data? any In place of the data of the call.
---@field validation? gtrain.Data In place of that of the options.
---@field optimizer? gtrain.optimizer In place of that of the options. It is copied only if members share it.

---@alias gtrain.Member gtrain.graph|gtrain.view|gtrain.MemberOptions

---@class gtrain.population.Member: gtrain.MemberOptions
---@field number integer
---@field model gtrain.graph|gtrain.view As it was given.
---@field graph gtrain.graph
---@field view? gtrain.ends.View
---@field random integer[] Its own copy of the state of the random numbers.

local FIELDS = { "data", "validation", "optimizer" }

local function check_member(given, what)
  local member = {}
  if type(given) == "table" then
    for key, value in pairs(given) do member[key] = value end
    given, member[1] = given[1], nil
    check.options(member, what, FIELDS)
  end
  local kind = core.type_name(given)
  check.that(kind == "gtrain.graph" or kind == "gtrain.view", given, what, "a graph, or a table that starts with one")
  member.model, member.view = given, kind == "gtrain.view" and core.state(given) or nil
  member.graph = member.view and member.view.graph or given
  core.check_graph(member.graph, what)
  return member
end

local function is_list(value)
  if type(value) ~= "table" then return false end
  local count = 0
  for _ in pairs(value) do count = count + 1 end
  return count == #value
end

---@param given any
---@param what string
---@return gtrain.population.Member[]
function members.check(given, what)
  check.that(is_list(given), given, what .. ": members", "a list of graphs, without gaps or named fields")
  if #given == 0 then check.fail("%s: the list of members is empty", what) end
  local list, number_of, random = {}, {}, core.random_state(math.random)
  for i = 1, #given do
    local member = check_member(given[i], ("%s: member %d"):format(what, i))
    if number_of[member.graph] then
      check.fail("%s: members %d and %d are the same graph; g:clone() makes another", what, number_of[member.graph], i)
    end
    list[i], number_of[member.graph], member.number, member.random = member, i, i, random
    local first, own = core.settings(list[1].graph), core.settings(member.graph)
    if own ~= first then
      check.fail("%s: member 1 is on %s and member %d on %s; all must be on one device", what, first, i, own)
    end
  end
  return list
end

local function keep_random(member, ...)
  member.random = core.random_state(math.random)
  return ...
end

---Calls `action` with the member's random numbers, so that what it draws does not depend on its companions.
---@param member gtrain.population.Member
---@param action function
---@param ... any
---@return any ...
function members.call(member, action, ...)
  core.set_random_state(math.random, member.random)
  return keep_random(member, action(...))
end

---Raises an error of a single call, such as `fit`, as one of the population's.
---@param member gtrain.population.Member
---@param what string
---@param problem any
function members.blame(member, what, problem)
  if type(problem) ~= "string" or problem == "interrupted!" then error(problem, 0) end
  local position = problem:match "^[^\n]-:%d+: " or ""
  local cause = problem:sub(#position + 1):gsub("^" .. what:gsub("_all$", ": "), "")
  local message = ("%s%s: member %d: %s"):format(position, what, member.number, cause)
  if position == "" then core.raise(message) end
  error(message, 0)
end

---A script's function that also gets the member's number, as its last argument. Any other value stays as it is.
---@param callback any
---@param number integer
---@return any
function members.with_number(callback, number)
  if type(callback) ~= "function" then return callback end
  return function(...)
    local arguments = table.pack(...)
    arguments[arguments.n + 1] = number
    return callback(table.unpack(arguments, 1, arguments.n + 1))
  end
end

return members
