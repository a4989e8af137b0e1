-- Prints the reference page, from the annotations in lua/.
-- usage: build/gtrain scripts/reference.lua >docs/reference.md
local Catalogue = require "gtrain.help.catalogue"
local page = require "gtrain.help.page"

local catalogue = Catalogue.own()

local function paragraph(text)
  if text ~= "" then io.write("\n", text, "\n") end
end

local function anchor(heading) return "#" .. heading:lower():gsub("[^%w_ -]", ""):gsub(" ", "-") end

local function cell(text) return (text:gsub("\n", " "):gsub("|", "\\|")) end

-- A type that is just one of gtrain's own, or a list of it, links to its section.
local function type_cell(type)
  if not type then return "" end
  local code, name = cell("`" .. page.type_text(type) .. "`"), type:match "^([%w_.]+)[%[%]?]*$"
  return catalogue.by_name[name] and ("[%s](%s)"):format(code, anchor(name)) or code
end

local function entry_table(heading, entries)
  if #entries == 0 then return end
  local rows = { ("| %s | Type | Meaning |"):format(heading), "|---|---|---|" }
  for _, entry in ipairs(entries) do
    local name = entry.name and ("`%s`%s"):format(entry.name, entry.optional and " (optional)" or "") or ""
    rows[#rows + 1] = ("| %s | %s | %s |"):format(name, type_cell(entry.type), cell(entry.description))
  end
  paragraph(table.concat(rows, "\n"))
end

local function write_function(topic)
  local entry = topic.entry
  paragraph(("### `%s`"):format(page.signature(topic)))
  paragraph(entry.description)
  for _, overload in ipairs(entry.overloads or {}) do
    paragraph(("Also `%s%s`."):format(topic.name, (page.type_text(overload):gsub("^fun", ""))))
  end
  entry_table("Parameter", entry.params)
  local results = {}
  for i, result in ipairs(entry.returns or {}) do
    results[i] = (result.name and result.name .. ": " or "") .. type_cell(result.type):gsub("\\|", "|")
      .. (result.description ~= "" and " (" .. result.description:gsub("%.$", "") .. ")" or "")
  end
  if #results > 0 then paragraph("Returns " .. table.concat(results, "; ") .. ".") end
end

local function write_section(topic)
  paragraph("## " .. topic.name)
  paragraph(topic.entry.description)
  if not topic.members then return paragraph(("`%s`"):format(page.type_text(topic.entry.type))) end
  local fields = {}
  for _, member in ipairs(topic.members) do
    if not member.entry.params and not member.members then fields[#fields + 1] = member.entry end
  end
  entry_table("Field", fields)
  for _, member in ipairs(topic.members) do
    if member.entry.params then write_function(member) end
  end
end

local groups = { Functions = {}, Objects = {}, ["Tables and aliases"] = {} }
for _, topic in ipairs(catalogue.topics) do
  if topic.members and not topic.class then table.insert(groups.Functions, topic) end
end
for _, topic in ipairs(catalogue.types) do
  table.insert(topic.class and not page.is_record(topic) and groups.Objects or groups["Tables and aliases"], topic)
end
local ORDER = { "Functions", "Objects", "Tables and aliases" }

io.write "# Reference\n"
paragraph([[
Every public name of `local gt = require "gtrain"`. `help(x)` prints the same text at the prompt.
`build/gtrain scripts/reference.lua >docs/reference.md` writes this page from the annotations in `lua/`.]])
io.write "\n"
for _, group in ipairs(ORDER) do
  local links = {}
  for i, topic in ipairs(groups[group]) do links[i] = ("[%s](%s)"):format(topic.name, anchor(topic.name)) end
  io.write(("- %s: %s\n"):format(group, table.concat(links, ", ")))
end
for _, group in ipairs(ORDER) do
  for _, topic in ipairs(groups[group]) do write_section(topic) end
end
