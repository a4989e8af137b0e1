-- Finds what the annotations say about a value, a name or a word.
local Catalogue = require "gtrain.help.catalogue"
local check = require "gtrain.check"
local page = require "gtrain.help.page"

local help = {}

local function last_word(name) return name:match "[^.:]*$" end

-- From the most exact to the loosest; the first that finds anything decides.
local MATCHERS = {
  function(topic, text) return topic.name == text end,
  function(topic, text) return topic.name == "gt." .. text end,
  function(topic, text) return topic.name:lower() == ("gtrain." .. text):lower() end,
  function(topic, text) return last_word(topic.name):lower() == last_word(text):lower() end,
  function(topic, text)
    return (topic.name .. " " .. topic.entry.description):lower():find(text:lower(), 1, true)
  end,
}

local function search(catalogue, text)
  local found = {}
  for _, matches in ipairs(MATCHERS) do
    for _, topic in ipairs(catalogue.topics) do
      if matches(topic, text) then found[#found + 1] = topic end
    end
    if #found > 0 then break end
  end
  return found
end

local function describe_stranger(value)
  local info = type(value) == "function" and debug.getinfo(value, "S")
  if info and info.what == "Lua" then
    return ("a function defined at %s:%d"):format(info.short_src, info.linedefined)
  end
  return info and "a C function that is not gtrain's" or check.describe(value)
end

---Prints on standard output.
---@param subject any A value, a name, a word to search for, or nil for the overview.
function help.show(subject)
  local catalogue = Catalogue.own()
  local found = type(subject) == "string" and search(catalogue, subject)
    or { subject == nil and catalogue.root or catalogue:topic_of(subject) }
  if #found == 1 then
    page.show(io.stdout, found[1], catalogue)
  elseif #found > 1 then
    page.list(io.stdout, ("%d names match %q:"):format(#found, subject), found)
  else
    io.stdout:write(("No help for %s. help() lists all names.\n"):format(describe_stranger(subject)))
  end
end

return help
