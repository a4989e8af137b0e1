-- Lays out a topic as text for a terminal.
local terminal = require "gtrain.terminal"

local page = {}

local WIDEST_LABEL = 28

---A type as readers see it: without the prefix that all of gtrain's share.
---@param type? string
---@return string
function page.type_text(type) return ((type or ""):gsub("gtrain%.", "")) end

---"gt.zeros(shape, [options])", or the bare name of what is not a function.
---@param topic gtrain.help.Topic
---@return string
function page.signature(topic)
  if not topic.entry.params then return topic.name end
  local names = {}
  for i, param in ipairs(topic.entry.params) do names[i] = param.optional and "[" .. param.name .. "]" or param.name end
  return ("%s(%s)"):format(topic.name, table.concat(names, ", "))
end

---Whether the topic is a class of plain fields, such as a table of options. A userdata's class has its
---`__name`, which is in lower case.
---@param topic? gtrain.help.Topic
---@return boolean
function page.is_record(topic)
  if not (topic and topic.class and topic.name:find "%u") then return false end
  for _, member in ipairs(topic.members) do
    if member.entry.is_method then return false end
  end
  return true
end

local function first_sentence(text)
  text = (text:match "^(.-)\n\n" or text):gsub("\n", " ")
  return text:match "^(.-%.) +[%u`]" or text
end

---@class gtrain.help.Writer
---@field lines string[]
---@field width integer
---@field paint gtrain.terminal.Paint
local Writer = {}
Writer.__index = Writer

function Writer:line(text) table.insert(self.lines, text or "") end

function Writer:wrap(text, first_indent, indent)
  local line, is_empty = first_indent, true
  for word in text:gmatch "%S+" do
    if not is_empty and terminal.width(line .. word) >= self.width then
      self:line(line)
      line, is_empty = indent, true
    end
    line, is_empty = line .. (is_empty and "" or " ") .. word, false
  end
  self:line((line:gsub(" +$", "")))
end

-- Paragraphs are filled; code, lists and tables keep their lines.
function Writer:prose(text)
  if text == "" then return end
  local in_code = false
  for paragraph in (text .. "\n\n"):gmatch "(.-)\n\n" do
    self:line()
    if in_code or ("\n" .. paragraph):find "\n[ |%-*] " or paragraph:find "```" then
      for line in paragraph:gmatch "[^\n]+" do
        if line:find "^```" then in_code = not in_code else self:line((in_code and "    " or "  ") .. line) end
      end
    else
      self:wrap(paragraph, "  ", "  ")
    end
  end
end

---@param rows string[][] A label and its text each.
function Writer:table(heading, rows)
  if #rows == 0 then return end
  self:line()
  if heading then self:line(self.paint("bold", heading)) end
  local label_width = 0
  for _, row in ipairs(rows) do
    if #row[1] <= WIDEST_LABEL then label_width = math.max(label_width, #row[1]) end
  end
  local indent = (" "):rep(label_width + 4)
  for _, row in ipairs(rows) do
    local label = "  " .. self.paint("cyan", row[1])
    if #row[1] > label_width then self:line(label) end
    self:wrap(row[2], #row[1] > label_width and indent or label .. (" "):rep(label_width - #row[1] + 2), indent)
  end
end

local function typed(entry)
  local type = page.type_text(entry.type)
  return type .. (type ~= "" and entry.description ~= "" and ". " or "") .. entry.description
end

-- The fields of a table of options are shown where it is used.
local function part_rows(parts, catalogue)
  local rows = {}
  for _, part in ipairs(parts or {}) do
    local type = catalogue.by_name[(part.type or ""):match "^[%w_.]*"]
    local row = part.name and { part.name, typed(part) } or { page.type_text(part.type), part.description }
    row.type, rows[#rows + 1] = part.type, row
    for _, field in ipairs(page.is_record(type) and type.members or {}) do
      rows[#rows + 1] = { "  " .. field.entry.name, typed(field.entry), type = field.entry.type }
    end
  end
  return rows
end

local function alias_rows(parameter_rows, catalogue)
  local rows, seen = {}, {}
  for _, row in ipairs(parameter_rows) do
    for name in (row.type or ""):gmatch "[%w_.]+" do
      local alias = not seen[name] and catalogue.index.aliases[name]
      if alias then rows[#rows + 1], seen[name] = { page.type_text(name), typed(alias) }, true end
    end
  end
  return rows
end

local function summary_rows(topics)
  local rows = {}
  for i, topic in ipairs(topics) do
    local entry = topic.entry
    local is_field = not entry.params and not topic.members and entry.type
    rows[i] = { topic.name, is_field and typed(entry) or first_sentence(entry.description) }
  end
  return rows
end

local function write(stream, fill)
  local width = math.min(terminal.columns(stream) or 100, 110) - 1
  local writer = setmetatable({ lines = {}, width = width, paint = terminal.painter(stream) }, Writer)
  fill(writer)
  stream:write(table.concat(writer.lines, "\n"), "\n")
end

---@param stream file*
---@param topic gtrain.help.Topic
---@param catalogue gtrain.help.Catalogue
function page.show(stream, topic, catalogue)
  local entry = topic.entry
  write(stream, function(writer)
    local has_type = entry.type and not topic.members
    writer:line(writer.paint("bold", page.signature(topic)) .. (has_type and ": " .. page.type_text(entry.type) or ""))
    for _, overload in ipairs(entry.overloads or {}) do
      writer:line(topic.name .. page.type_text(overload):gsub("^fun", ""))
    end
    writer:prose(entry.description)
    local parameter_rows = part_rows(entry.params, catalogue)
    writer:table("Parameters", parameter_rows)
    writer:table("Where", alias_rows(parameter_rows, catalogue))
    writer:table("Returns", part_rows(entry.returns, catalogue))
    writer:table(nil, summary_rows(topic.members or {}))
    if topic ~= catalogue.root then return end
    local types = {}
    for _, type in ipairs(catalogue.types) do
      if type.class and not page.is_record(type) then types[#types + 1] = type end
    end
    writer:table("Types", summary_rows(types))
    writer:prose "At the prompt, ?gt.zeros describes a name, ?x the type of a value, and ?word searches."
  end)
end

---@param stream file*
---@param heading string
---@param topics gtrain.help.Topic[]
function page.list(stream, heading, topics)
  write(stream, function(writer)
    writer:line(heading)
    writer:table(nil, summary_rows(topics))
  end)
end

return page
