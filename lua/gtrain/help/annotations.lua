-- Reads LuaLS annotations from source text.
local annotations = {}

---A parameter, a result, a field, a function or an alias.
---@class gtrain.help.Entry
---@field name? string
---@field description string
---@field type? string
---@field optional? boolean
---@field private_use? boolean
---@field is_method? boolean
---@field params? gtrain.help.Entry[] Set for functions alone.
---@field returns? gtrain.help.Entry[]
---@field overloads? string[]
---@field module? string The module that is the value.

---@class gtrain.help.Class
---@field name string
---@field description string
---@field parents string[]
---@field members gtrain.help.Entry[] In order of appearance.
---@field by_name table<string, gtrain.help.Entry>

---@class gtrain.help.Index
---@field classes table<string, gtrain.help.Class>
---@field aliases table<string, gtrain.help.Entry>
---@field modules table<string, string> The class that each module returns.
---@field definitions table<string, gtrain.help.Entry> Functions, by "path:line".

local BRACKETS = { ["("] = "^%b()", ["{"] = "^%b{}", ["["] = "^%b[]", ["<"] = "^%b<>", ['"'] = '^"[^"]*"' }

-- A type ends at the first space that is outside brackets and not beside a `|` or after a `:` or `,`.
local function split_type(text)
  local at = 1
  while at <= #text do
    local character = text:sub(at, at)
    if character == " " and not (text:find("^[|:,]", at - 1) or text:find("^ *|", at)) then break end
    at = at + #(BRACKETS[character] and text:match(BRACKETS[character], at) or character)
  end
  return text:sub(1, at - 1), (text:sub(at):gsub("^%s*#?%s*", ""))
end

local function parse_named(text)
  local name, rest = split_type(text)
  local type, description = split_type(rest)
  return { name = name:gsub("%?$", ""), optional = name:find "%?$" ~= nil, type = type, description = description }
end

local function parse_result(text)
  local type, rest = split_type(text)
  local name, description = rest:match "^([%l_][%w_]*)%s*#?%s*(.*)$"
  return { type = type, name = name, description = description or rest }
end

local function class_named(index, name)
  index.classes[name] = index.classes[name]
    or { name = name, description = "", parents = {}, members = {}, by_name = {} }
  return index.classes[name]
end

-- A name declared twice, as a field and again where it is assigned, keeps the declaration that describes it.
local function add_member(class, entry)
  local earlier = class.by_name[entry.name]
  if not earlier then
    class.members[#class.members + 1], class.by_name[entry.name] = entry, entry
    return
  end
  local overrides = earlier.description == ""
  for key, value in pairs(entry) do
    if overrides or earlier[key] == nil then earlier[key] = value end
  end
end

local function take_text(block)
  local text = table.concat(block.text, "\n"):match "^%s*(.-)%s*$"
  block.text = {}
  return text
end

-- Each reads the rest of its line into the block, and gives the entry that further lines may continue.
local tags = {}

function tags.class(text, block, index)
  local name, parents = text:gsub("^%b() *", ""):match "^([%w_.]+)%s*(.*)$"
  local class, description = class_named(index, name), take_text(block)
  if #description > #class.description then class.description = description end
  if parents:find "^:" then
    class.parents = {}
    for parent in split_type(parents:match "^:%s*(.*)"):gmatch "[%w_.]+" do table.insert(class.parents, parent) end
  end
  block.class = class
end

function tags.field(text, block)
  local visibility, rest = text:match "^(%l+) +(.*)$"
  local hidden = visibility == "private" or visibility == "package" or visibility == "protected"
  local field = parse_named((hidden or visibility == "public") and rest or text)
  field.private_use = hidden
  field.description = (take_text(block) .. " " .. field.description):match "^%s*(.-)%s*$"
  if block.class then add_member(block.class, field) end
  return field
end

function tags.alias(text, block, index)
  local alias = parse_named(text)
  alias.description = (take_text(block) .. " " .. alias.description):match "^%s*(.-)%s*$"
  index.aliases[alias.name] = alias
  return alias
end

function tags.param(text, block)
  table.insert(block.params, parse_named(text))
  return block.params[#block.params]
end

tags["return"] = function(text, block)
  table.insert(block.returns, parse_result(text))
  return block.returns[#block.returns]
end

function tags.overload(text, block) table.insert(block.overloads, (split_type(text))) end

function tags.type(text, block)
  block.type, block.text[#block.text + 1] = split_type(text)
end

function tags.private(_, block) block.private_use = true end

tags.package, tags.protected = tags.private, tags.private

local function read_comment(text, block, index)
  local tag, rest = text:match "^%s*@(%a+)%s*(.-)%s*$"
  local last = block.last
  if tag then
    block.last = tags[tag] and tags[tag](rest, block, index)
  elseif last and text:find "^%s*|" then
    last.type = (last.type .. "|" .. split_type(text:match "|%s*(.*)")):gsub("^|", "")
  elseif last and text:find "^%s+%S" then
    last.description = (last.description .. " " .. text:match "%S.*"):match "%S.*"
  else
    block.text[#block.text + 1], block.last = text, nil
  end
end

-- Parameters that have no @param still show in the signature, except a `...` that is only there to be refused.
local function function_entry(block, parameter_list)
  local described, params = {}, {}
  for _, param in ipairs(block.params) do described[param.name] = param end
  for name in parameter_list:gmatch "[%w_.]+" do
    params[#params + 1] = described[name] or name ~= "..." and { name = name, description = "" } or nil
  end
  return { description = take_text(block), params = params, returns = block.returns, overloads = block.overloads }
end

local function value_entry(block, value)
  local module = value:match "^require%W+([%w_.]+)['\"]%)?$"
  local entry = { description = take_text(block), type = block.type, module = module }
  if block.class then entry.type, entry.description = block.class.name, block.class.description end
  if #block.params + #block.returns > 0 then entry.params, entry.returns = block.params, block.returns end
  return entry
end

-- Only statements that start in the first column are read: they are the module's own.
local function read_statement(line, block, file, index)
  local target = line:match "^function ([%w_.:]+)" or line:match "^local function ([%w_]+)"
  local value = ""
  if not target then target, value = line:gsub("^local ", ""):match "^([%a_][%w_.]*) = (.*)$" end
  if not target then
    file.returned = line:match "^return ([%w_]+)$" or file.returned
    return
  end
  local parameter_list = (value == "" or value:find "^function") and line:match "%((.-)%)"
  local entry = parameter_list and function_entry(block, parameter_list) or value_entry(block, value)
  local owner, separator, name = target:match "^(.*)([.:])([%w_]+)$"
  entry.name, entry.is_method, entry.private_use = name or target, separator == ":", block.private_use
  file.variables[target] = entry
  if parameter_list then index.definitions[file.path .. ":" .. file.line] = entry end
  if owner then table.insert(file.members, { owner = owner, entry = entry }) end
end

local function read_file(path, text, index)
  local file, block = { path = path, line = 0, variables = {}, members = {} }, nil
  for line in (text .. "\n"):gmatch "(.-)\n" do
    file.line = file.line + 1
    block = block or { text = {}, params = {}, returns = {}, overloads = {} }
    if line:find "^%-%-%-" then
      read_comment(line:sub(4), block, index)
    elseif not line:find "^%-%-" then
      read_statement(line, block, file, index)
      block = nil
    end
  end
  return file
end

---The class of an entry's value, if it has one.
---@param index gtrain.help.Index
---@param entry? gtrain.help.Entry
---@return gtrain.help.Class?
function annotations.class_of(index, entry)
  return entry and index.classes[entry.type or index.modules[entry.module]]
end

---@param sources table<string, string> Texts by path, such as "lua/gtrain/init.lua".
---@return gtrain.help.Index
function annotations.parse(sources)
  local index, paths, files = { classes = {}, aliases = {}, modules = {}, definitions = {} }, {}, {}
  for path in pairs(sources) do paths[#paths + 1] = path end
  table.sort(paths)
  for i, path in ipairs(paths) do
    files[i] = read_file(path, sources[path], index)
    local module = path:gsub("^lua/", ""):gsub("%.lua$", ""):gsub("/init$", ""):gsub("/", ".")
    index.modules[module] = (files[i].variables[files[i].returned] or {}).type
  end
  -- Afterwards, because a file may add methods to a class that another module returns.
  for _, file in ipairs(files) do
    for _, member in ipairs(file.members) do
      local class = annotations.class_of(index, file.variables[member.owner])
      if class then add_member(class, member.entry) end
    end
  end
  return index
end

return annotations
