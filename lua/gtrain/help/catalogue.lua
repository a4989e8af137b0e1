-- The public interface: every name that a module's table leads to, joined with its annotations.
local annotations = require "gtrain.help.annotations"
local copy_of = require "gtrain.copy"
local core = require "gtrain.core"

---@class gtrain.help.Topic
---@field name string As it is written: "gt.zeros", "tensor:sum", "gtrain.TensorOptions".
---@field entry gtrain.help.Entry
---@field members? gtrain.help.Topic[] Of a table of functions, or of a class.
---@field class? gtrain.help.Class Set when the topic is the class itself.

---@class gtrain.help.Catalogue
---@field root gtrain.help.Topic
---@field types gtrain.help.Topic[] The classes and aliases that the interface mentions.
---@field topics gtrain.help.Topic[] All of the above, and their members.
---@field by_name table<string, gtrain.help.Topic>
---@field by_value table<any, gtrain.help.Topic>
---@field index gtrain.help.Index
local Catalogue = {}
Catalogue.__index = Catalogue

local function is_public(entry)
  return not entry.private_use and entry.name:find "^%a" ~= nil
end

-- "gtrain.Graph" and the __name "gtrain.graph" are both "graph".
local function label_of(name) return (name:match "[^.]*$"):lower() end

local function sorted_names(values)
  local names = {}
  for name in pairs(values) do
    if type(name) == "string" then names[#names + 1] = name end
  end
  table.sort(names)
  return names
end

---The table of methods behind a metatable. An __index function is taken to keep it as an upvalue.
---@param metatable any
---@return table
function Catalogue.methods_of(metatable)
  local index = type(metatable) == "table" and rawget(metatable, "__index")
  if type(index) ~= "function" then return type(index) == "table" and index or {} end
  for i = 1, debug.getinfo(index, "u").nups do
    local _, value = debug.getupvalue(index, i)
    if type(value) == "table" and type(next(value)) == "string" and value ~= _ENV and value ~= core then
      return value
    end
  end
  return {}
end

---@private
---@return gtrain.help.Entry?
function Catalogue:definition_of(value)
  if type(value) ~= "function" then return nil end
  local info = debug.getinfo(value, "S")
  return self.index.definitions[("%s:%d"):format(info.source:match "[^= ]*$", info.linedefined)]
end

---@private
function Catalogue:add(topic, value)
  self.topics[#self.topics + 1], self.by_name[topic.name] = topic, topic
  if type(value) == "function" or type(value) == "table" then self.by_value[value] = self.by_value[value] or topic end
  return topic
end

---A class's members, with those it inherits.
---@private
function Catalogue:members_of(class, members, seen)
  for _, entry in ipairs(class and class.members or {}) do
    if not seen[entry.name] then members[#members + 1], seen[entry.name] = entry, true end
  end
  for _, parent in ipairs(class and class.parents or {}) do
    self:members_of(self.index.classes[parent], members, seen)
  end
  return members, seen
end

---Gives a topic the members that its class declares, then the functions in `values` that it does not.
---@private
function Catalogue:add_members(topic, class, values, prefix)
  local entries, declared = self:members_of(class, {}, {})
  for _, name in ipairs(sorted_names(values)) do
    if not declared[name] and (type(values[name]) == "function" or topic == self.root) then
      entries[#entries + 1] = { name = name, description = "", is_method = topic.class ~= nil }
    end
  end
  topic.members = {}
  for _, entry in ipairs(entries) do
    if is_public(entry) then
      local value = values[entry.name]
      local name = prefix .. (entry.is_method and ":" or ".") .. entry.name
      local member = self:add({ name = name, entry = self:described(entry, value) }, value)
      if type(value) == "table" and not topic.class and self.by_value[value] == member then
        self:add_members(member, annotations.class_of(self.index, entry), value, name)
      end
      table.insert(topic.members, member)
    end
  end
end

---An entry such as `gt.f = module.f` takes what it lacks from where its value is defined.
---@private
function Catalogue:described(entry, value)
  local class = type(value) == "table" and annotations.class_of(self.index, entry)
  local source = self:definition_of(value) or class and { description = class.description } or {}
  local merged = copy_of(source)
  for key, field in pairs(entry) do
    if field ~= "" or merged[key] == nil then merged[key] = field end
  end
  return merged
end

---@private
function Catalogue:add_type(name, metatables)
  local class, alias = self.index.classes[name], self.index.aliases[name]
  if self.by_name[name] or not (class or alias) then return end
  local entry = alias or { name = name, description = class.description }
  local topic = self:add { name = name, entry = entry, class = class }
  table.insert(self.types, topic)
  if class then self:add_members(topic, class, Catalogue.methods_of(metatables[name:lower()]), label_of(name)) end
end

---The names in the types of an entry, its parameters and its results.
---@param entry gtrain.help.Entry
---@return fun(): string?
function Catalogue.mentions(entry)
  local types = { entry.type or "", table.unpack(entry.overloads or {}) }
  for _, list in ipairs { entry.params or {}, entry.returns or {} } do
    for _, part in ipairs(list) do types[#types + 1] = part.type end
  end
  return table.concat(types, " "):gmatch "[%a_][%w_.]*"
end

---@param module table
---@param sources table<string, string> The module's source texts, by path.
---@param metatables table<string, table> Of the userdata written in C, by __name.
---@return gtrain.help.Catalogue
function Catalogue.new(module, sources, metatables)
  local index = annotations.parse(sources)
  local self = setmetatable({ index = index, types = {}, topics = {}, by_name = {}, by_value = {} }, Catalogue)
  local class = index.classes.gtrain
  self.root = self:add({ name = "gt", entry = { name = "gt", description = class.description } }, module)
  self:add_members(self.root, class, module, "gt")
  for _, topic in ipairs(self.topics) do -- which grows meanwhile
    if topic.class or not topic.members then
      for name in Catalogue.mentions(topic.entry) do self:add_type(name, metatables) end
    end
  end
  table.sort(self.types, function(a, b) return a.name:lower() < b.name:lower() end)
  return self
end

---The class that describes a userdata.
---@param value any
---@return gtrain.help.Topic?
function Catalogue:type_of(value)
  local name = rawget(debug.getmetatable(value) or {}, "__name")
  for _, topic in ipairs(self.types) do
    if topic.name:lower() == name then return topic end
  end
end

---@param value any
---@return gtrain.help.Topic?
function Catalogue:topic_of(value)
  local definition = self:definition_of(value)
  if self.by_value[value] or not definition then return self.by_value[value] or self:type_of(value) end
  for _, topic in ipairs(self.topics) do
    if topic.entry.params == definition.params then return topic end
  end
end

---The public names that lack a description, or a type for a parameter. A field needs only its type.
---@return string[]
function Catalogue:undocumented()
  local names = {}
  for _, topic in ipairs(self.topics) do
    local entry = topic.entry
    local complete = entry.description ~= "" or topic.class ~= nil or (entry.type and not topic.name:find "^gt%.")
    for _, param in ipairs(entry.params or {}) do
      if not param.type and param.name ~= "self" then complete = false end
    end
    if not complete then names[#names + 1] = topic.name end
  end
  return names
end

local own

---That of gtrain itself, made on first use.
---@return gtrain.help.Catalogue
function Catalogue.own()
  own = own or Catalogue.new(require "gtrain", core.sources(), debug.getregistry())
  return own
end

return Catalogue
