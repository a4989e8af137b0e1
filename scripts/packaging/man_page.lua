-- Writes the man page, from the program's --help on standard input and the sections of docs/command-line.md that
-- describe the program.
local gt = require "gtrain"

local path = assert(arg[1], "usage: gtrain --help | gtrain scripts/packaging/man_page.lua OUTPUT")

local HEAD = [[
.TH GTRAIN 1 "" "gtrain %s"
.nh
.ad l
.SH NAME
gtrain \- train neural networks as graphs of scalar nodes, from Lua
.SH SYNOPSIS
.B gtrain
[\fIoptions\fR] [\fIscript\fR [\fIargs\fR]\|]
.SH DESCRIPTION]]

local FOOT = [[
.SH FILES
Under the prefix of the installation, such as \fI/usr\fR:
.TP
.I share/doc/gtrain
The manual. Start with \fIdocs/tutorial.md\fR.
.TP
.I share/gtrain/scripts
Examples.
.SH SEE ALSO
.BR lua5.4 (1)
]]

local IS_WANTED = { Environment = true, ["The prompt"] = true }

local function escape(text) return (text:gsub("\\", "\\e"):gsub("%-", "\\-"):gsub("^[.']", "\\&%0")) end

local function prose(text)
  text = text:gsub("%[([^][]-)%]%(([%w-]+%.md).-%)", "%1 (docs/%2)"):gsub("%[(.-)%]%(.-%)", "%1")
  return (escape(text:gsub("\\|", "|")):gsub("`(.-)`", "\\fB%1\\fR"))
end

-- A row becomes a term and its meaning. The first two lines are the table's head.
local function table_of(block)
  local items = {}
  for term, meaning in block:match("^.-\n.-\n(.*)"):gmatch "| (.-) | ([^\n]*) |" do
    items[#items + 1] = (".TP\n%s\n%s"):format(prose(term), prose(meaning))
  end
  return table.concat(items, "\n")
end

local function options_of(help)
  local items = { ".SH OPTIONS" }
  for line in help:gmatch "\n  (%-[^\n]*)" do
    local option, meaning = line:match "^(%S+ ?[%u=]*) +(%l.*)"
    items[#items + 1] = (".TP\n\\fB%s\\fR\n%s"):format(escape(option:match "^(.-) *$"), escape(meaning))
  end
  return table.concat(items, "\n")
end

local function list_line(line)
  local item = line:match "^%- (.*)"
  return item and ".IP \\(bu 2\n" .. prose(item) or prose(line:match "^ *(.*)")
end

local function convert(block)
  if block:find "^## " then return ".SH " .. block:sub(4):upper() end
  if block:find "^### " then return ".SS " .. block:sub(5) end
  if block:find "^|" then return table_of(block) end
  if block:find "^%- " then return (block:gsub("[^\n]+", list_line)) end
  local code = block:match "^```%w*\n(.*)\n```$"
  if code then return (".PP\n.RS 4\n.EX\n%s\n.EE\n.RE"):format((code:gsub("[^\n]+", escape))) end
  return ".PP\n" .. block:gsub("[^\n]+", prose)
end

-- Split at empty lines, except those inside code.
local function blocks_of(page)
  local blocks, lines, in_code = {}, {}, false
  for line in io.lines(page) do
    if line:find "^```" then in_code = not in_code end
    if line ~= "" or in_code then
      if #lines == 0 then blocks[#blocks + 1] = lines end
      lines[#lines + 1] = line
    else
      lines = {}
    end
  end
  for i, block in ipairs(blocks) do blocks[i] = table.concat(block, "\n") end
  return blocks
end

local parts, is_wanted = { HEAD:format(gt.version) }, true
for _, block in ipairs { table.unpack(blocks_of "docs/command-line.md", 3) } do -- past the title and the synopsis
  if block == "## Environment" then parts[#parts + 1] = options_of(io.read "a") end
  if block:find "^## " then is_wanted = IS_WANTED[block:sub(4)] end
  if is_wanted then parts[#parts + 1] = convert(block) end
end
parts[#parts + 1] = FOOT

local file = assert(io.open(path, "w"))
assert(file:write((table.concat(parts, "\n"):gsub("(%.S[HS] [^\n]*\n)%.PP\n", "%1"))))
assert(file:close())
