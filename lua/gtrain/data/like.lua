-- Reads a new file with the encoding of a training file. Every row is kept.
local check = require "gtrain.check"
local column = require "gtrain.data.column"
local core = require "gtrain.core"
local encode = require "gtrain.data.encode"

local like = {}

local function is_list_of(list, accepts)
  if type(list) ~= "table" then return false end
  for i = 1, #list do
    if not accepts(list[i]) then return false end
  end
  return true
end

local function is_string(value) return type(value) == "string" end

local function is_category(value) return type(value) == "string" or type(value) == "number" and value == value end

local function is_position(value) return type(value) == "number" and math.tointeger(value) and value >= 1 end

local function is_entry(entry)
  if type(entry) ~= "table" or not is_string(entry.name) or not is_position(entry.position) then return false end
  if entry.categories == nil then return type(entry.mean) == "number" end
  return is_list_of(entry.categories, is_category) and #entry.categories > 0
end

-- An encoding may have come from a file, so it is checked like any input.
local function is_encoding(encoding)
  return type(encoding) == "table"
    and is_list_of(encoding.features, is_entry) and is_list_of(encoding.targets, is_entry)
    and is_list_of(encoding.na, is_string) and is_list_of(encoding.units, is_string) and is_position(encoding.width)
    and (#encoding.targets < 2 or is_list_of(encoding.targets, function(entry) return entry.categories == nil end))
end

like.is_encoding = is_encoding

---@param model any A data set or a graph.
---@return gtrain.Encoding
function like.encoding_of(model)
  local is_graph = core.type_name(model) == "gtrain.graph"
  check.that(is_graph or type(model) == "table", model, "gt.data.csv: like", "a data set or a graph")
  local encoding = model.encoding
  if type(encoding) == "function" then encoding = model:encoding() end
  if encoding == nil then
    check.fail("gt.data.csv: like has no column encoding: %s from gt.data.csv",
      is_graph and "the graph was not last fitted on data" or "the data set did not come")
  end
  if not is_encoding(encoding) then check.fail "gt.data.csv: the column encoding of like is damaged" end
  return encoding
end

-- Without names, the file must have the training file's columns, with or without its targets, or just the features.
local function match_by_position(source, encoding, columns)
  local layout, features, targets = source.layout, encoding.features, encoding.targets
  local function has(width) return layout.least <= width and width <= layout.width end
  if has(encoding.width) then return function(entry) return columns[entry.position] end end
  local places = {}
  if has(encoding.width - #targets) then
    for _, entry in ipairs(features) do
      local before = encode.filter(targets, function(target) return target.position < entry.position end)
      places[entry] = entry.position - #before
    end
  elseif has(#features) then
    places = encode.positions(features)
  else
    source:fail("columns match by position when either file has no header, but this one has %d; expected %d, or %d "
      .. "without the target", layout.width, encoding.width, encoding.width - #targets)
  end
  return function(entry) return columns[places[entry]] end
end

local function match(source, encoding, known)
  local columns, by_name = encode.columns(source)
  if encoding.header and source.layout.has_header then
    return function(entry)
      local self = by_name(entry.name)
      -- A column that has one training column's exact name does not stand in for another.
      return self and (self.name == entry.name or not known[self.name]) and self or nil
    end, columns
  elseif encoding.header and source.options.header == nil then
    source:fail("no header was found, and columns match by name (%s); to match by position, give header = false",
      encode.list_names(encoding.features))
  end
  return match_by_position(source, encoding, columns), columns
end

local function adopt(source, entries, find, known, taken)
  local found, lacking = {}, {}
  for _, entry in ipairs(entries) do
    local self = find(entry)
    if taken[self] then source:fail("%s matches two columns of the training file", column.place(self)) end
    if self and self.twin and not known[("%s (%d)"):format(self.name, self.twin)] then
      source:fail("columns %d and %d are both called '%s'; rename one", self.position, self.twin, self.name)
    end
    if self then
      self.name, self.categories, self.as_text = entry.name, entry.categories, entry.categories ~= nil
      self.stand_in = source.options.missing ~= "nan" and entry.mean or nil
      taken[self] = true
    end
    table.insert(self and found or lacking, self or entry)
  end
  return found, lacking
end

local function map_words(source, self)
  if type(self.categories[1]) == "string" then return encode.map_words(self) end
  if self.seen.too_many_words then column.check_categories(source, self, true) end
  local numbers = {}
  for _, word in ipairs(self.seen.words) do
    local _, point, comma = source:kind(word)
    local value = (source.options.decimal == "," or point ~= point) and comma or point
    numbers[word] = value == value and value or nil
  end
  encode.map_words(self, numbers)
end

-- Why this target column cannot give y, if it cannot.
local function flaw_of_target(source, self)
  local blank = column.first_blank(self)
  if blank then return ("%s is missing"):format(column.place(self, blank)) end
  if not self.as_text then
    local stray = self.seen.word or self.seen.huge
    return stray and ("%s holds '%s'"):format(column.place(self, stray), stray.text)
  end
  map_words(source, self)
  for _, word in ipairs(self.seen.words) do
    if not self.positions[word] then return ("%s holds the unseen class '%s'"):format(column.place(self), word) end
  end
end

local function usable_targets(source, targets)
  for _, self in ipairs(targets) do
    self.is_target = true
    local flaw = flaw_of_target(source, self)
    if flaw and source.options.missing == "error" then source:fail("%s", flaw) end
    if flaw and not column.is_empty(self) then source:notice("%s, so there is no y", flaw) end
    if flaw then return {} end
  end
  return targets
end

---@param source gtrain.Source
---@param encoding gtrain.Encoding
---@return gtrain.DataSet
function like.read(source, encoding)
  local known, taken = {}, {}
  for _, entries in ipairs { encoding.features, encoding.targets } do
    for _, entry in ipairs(entries) do known[entry.name] = true end
  end
  local find, columns = match(source, encoding, known)
  local features, lacking = adopt(source, encoding.features, find, known, taken)
  if #lacking > 0 then
    source:fail("it lacks %s, which the training file had; its columns are %s", encode.list_names(lacking),
      encode.list_names(columns, 20))
  end
  local targets, lacking_targets = adopt(source, encoding.targets, find, known, taken)
  local used = encode.filter(columns, function(self) return taken[self] end)
  local survey = encode.survey(source, used)
  local rows = survey.rows
  if rows == 0 then source:fail "there are no rows" end
  if survey.after_gap then -- results pasted beside the file's lines would be out of step from here on
    source:notice("a blank line before line %d is not a row; write NA in a cell to make it one", survey.after_gap.line)
  end
  targets = #lacking_targets == 0 and usable_targets(source, targets) or {}

  local numeric = encode.filter(targets, function(self) return not self.as_text end)
  for _, self in ipairs(features) do
    if self.as_text then
      map_words(source, self)
    else
      column.check_numbers(source, self)
      numeric[#numeric + 1] = self
    end
  end
  column.settle_numbers(source, numeric, encoding.decimal)
  encode.report_missing(source, features, "the training mean")

  local data = encode.fill(source, features, targets, rows)
  for _, self in ipairs(features) do
    local unseen = self.seen.word
    if unseen then
      source:notice("%s holds the unseen category '%s', which is all zeros%s", column.place(self, unseen), unseen.text,
        unseen.count > 1 and (" (%d such cells)"):format(unseen.count) or "")
    end
  end
  local classes = encoding.targets[1] and encoding.targets[1].categories
  data.classes, data.encoding = classes and table.move(classes, 1, #classes, 1, {}), encoding
  return data
end

return like
