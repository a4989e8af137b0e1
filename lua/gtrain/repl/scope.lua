-- Compiles what is typed at the prompt so that its top-level locals last, as if all entries were one chunk.
--
-- Each such local lives on as an upvalue of a closure that the entry is made to hand over. A later entry is
-- compiled inside declarations of the same names, which are then joined to those upvalues. Lua's own parser
-- answers every question about syntax.
local scope = {}

local CHUNK_NAME = "=stdin"
local KEEP = "gtrain_keep_locals"

---@type table<string, { closure: function, index: integer }>
local variables = {}

local function compiles(text) return load(text, CHUNK_NAME, "t") ~= nil end

local function in_comment(text) return compiles(text .. "@") end

local function ends_statement(text) return compiles(text .. "; do end") end -- other than `return`

local function upvalues(closure)
  local index = 0
  return function()
    index = index + 1
    return debug.getupvalue(closure, index), index
  end
end

local function keep(closure)
  for name, index in upvalues(closure) do
    if name ~= "_ENV" then variables[name] = { closure = closure, index = index } end
  end
end

local function names_in(text)
  local names, seen = {}, {}
  for word in text:gmatch "[%a_][%w_]*" do
    if not seen[word] and compiles("local " .. word) then names[#names + 1] = word end
    seen[word] = true
  end
  return names
end

-- A top-level <close> variable would be closed as soon as its line ends, and a <const> one may not exist at all.
local function without_attributes(text)
  return (text:gsub("(<%s*%a+%s*>)()", function(attribute, after)
    local before = text:sub(1, after - 1)
    return compiles(before) and not in_comment(before) and (attribute:gsub("%S", " "))
  end))
end

-- Hands over the locals between statements as well as at the end, so that an error loses none made before it.
local function with_handovers(text, names)
  local handover = (" ;%s(function() if %s then end end); "):format(KEEP, table.concat(names, " or "))
  local result = text:gsub("()%f[%w_]", function(at)
    local before = text:sub(1, at - 1)
    return ends_statement(before) and not in_comment(before) and compiles(text:sub(at)) and handover
  end)
  return ends_statement(text .. "\n") and result .. "\n" .. handover or result
end

local function link(text, names)
  local declared = { KEEP }
  for _, name in ipairs(names) do
    if variables[name] then declared[#declared + 1] = name end
  end
  local source = ("local %s = ... return function(...) %s\nend"):format(table.concat(declared, ", "), text)
  local maker, problem = load(source, CHUNK_NAME, "t")
  if not maker then return nil, problem end
  local entry = maker(keep)
  for name, index in upvalues(entry) do
    local variable = variables[name]
    if variable then debug.upvaluejoin(entry, index, variable.closure, variable.index) end
  end
  return entry
end

---@param text string Statements.
---@return function? entry
---@return string? problem
function scope.compile(text)
  local valid, problem = load(text .. "\n", CHUNK_NAME, "t")
  if not valid then return nil, problem end
  local names = names_in(text)
  local lasting = #names > 0 and text:find "%f[%w_]local%f[^%w_]"
    and link(with_handovers(without_attributes(text), names), names)
  if lasting then return lasting end
  return link(text, names)
end

---The value that a name has at the prompt.
---@param name string
---@return any
function scope.value(name)
  local variable = variables[name]
  if not variable then return _G[name] end
  return (select(2, debug.getupvalue(variable.closure, variable.index)))
end

---@return string[] names Of the locals that have lasted.
function scope.names()
  local names = {}
  for name in pairs(variables) do names[#names + 1] = name end
  return names
end

return scope
