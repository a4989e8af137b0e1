-- An open delimited file with its layout, and the way to speak about it.
local check = require "gtrain.check"
local core = require "gtrain.core"
local find_layout = require "gtrain.data.layout"

---@class gtrain.Source
---@field what string How its messages begin.
---@field reader any
---@field options table
---@field expected_names table<string, boolean> A row that holds one of these is the header.
---@field expects_header? boolean Settles the matter when the file itself does not.
---@field layout gtrain.Layout
---@field notices string[]
local Source = {}
Source.__index = Source

local source = {}

source.OPTIONS = { "separator", "header", "header_rows", "row_names", "skip", "max_rows", "pad", "encoding", "quiet" }

function Source:fail(format, ...) check.fail("%s: %s", self.what, format:format(...)) end

---Notices wait for `announce`, so that a failed read prints nothing.
function Source:notice(format, ...) self.notices[#self.notices + 1] = format:format(...) end

function Source:announce()
  for _, notice in ipairs(self.options.quiet and {} or self.notices) do
    -- A file's own text must not break the line or steer the terminal.
    io.stderr:write((("%s: %s"):format(self.what, notice):gsub("[\0-\31\127]", " ")), "\n")
  end
end

---What a cell holds, by the names in src/io/cell.c, and its value under each decimal mark (or NaN).
---@param text string
function Source:kind(text) return core.csv_kind(self.reader, text) end

---The first records from a line on, and what ended them early, if anything did.
function Source:sample(separator, first_line)
  return core.csv_sample(self.reader, { separator = separator, first_line = first_line })
end

function Source:find_layout() self.layout = find_layout(self) end

function Source:__close()
  local _ <close> = self.reader
end

local function check_layout_options(caller, options)
  local separator = options.separator
  check.that(separator == nil or separator == "  " or type(separator) == "string" and separator:find '^[\1-\127]$'
    and not separator:find '["\r\n]', separator, caller .. ": separator", "one ASCII character, or two spaces")
  for _, name in ipairs { "header", "row_names", "pad", "quiet" } do
    check.optional(options[name], caller .. ": " .. name, "boolean")
  end
  for _, name in ipairs { "skip", "max_rows" } do
    if options[name] ~= nil then check.integer(options[name], caller .. ": " .. name, 0) end
  end
  if options.header_rows ~= nil then
    check.integer(options.header_rows, caller .. ": header_rows")
    if options.header == false then check.fail("%s: header_rows needs a header, but header is false", caller) end
  end
  if options.decimal ~= nil then core.check_choice(options.decimal, caller .. ": decimal", { ".", "," }) end
  check.optional(options.encoding, caller .. ": encoding", "string")
end

---@param caller string
---@param path string
---@param options table
---@param na string[]
---@param units string[]
---@return gtrain.Source
function source.open(caller, path, options, na, units)
  check.type(path, caller .. ": the path", "string")
  check_layout_options(caller, options)
  local what = caller .. ": " .. path
  local reader, guessed = core.csv_open(what, path, options.encoding, na, units)
  local self = { what = what, reader = reader, options = options, notices = {}, expected_names = {} }
  setmetatable(self, Source)
  if guessed then self:notice "not UTF-8, so read as Windows-1252 (Latin-1); the option encoding changes that" end
  return self
end

local function remove_empty_last_columns(rows, header, width)
  local kept = 1
  for _, row in ipairs(rows) do
    for column = width, kept + 1, -1 do
      if row[column] ~= "" then kept = math.max(kept, column) end
    end
  end
  for column = kept + 1, header and #header or 0 do
    if header[column] ~= "" then kept = column end
  end
  for column = kept + 1, width do
    for _, row in ipairs(rows) do row[column] = nil end
  end
  for column = 1, header and width or 0 do header[column] = column <= kept and (header[column] or "") or nil end
end

function source.rows(path, options)
  local self <close> = source.open("gt.data.rows", path, check.options(options, "gt.data.rows", source.OPTIONS), {}, {})
  self:find_layout()
  local rows = core.csv_rows(self.reader, self.layout)
  remove_empty_last_columns(rows, self.layout.header, self.layout.width)
  self:announce()
  return rows, self.layout.header
end

return source
