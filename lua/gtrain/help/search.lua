-- Finds the topics that a name or some words ask for.
local core = require "gtrain.core"

local function last_word(name) return name:match "[^.:]*$" end

-- So that "pruning", "pruned" and "prunes" all find "prune", and "stopping" finds "stops".
local function stem(word)
  for _, ending in ipairs { "ing$", "ed$", "e?s$", "e$" } do
    local rest = word:gsub(ending, "")
    if rest ~= word and #rest > 2 then return (rest:gsub("(%a)%1$", "%1")) end
  end
  return (word:gsub("(%a%a)(%a)%2$", "%1%2"))
end

-- A name such as LayerNorm counts whole and by its parts.
local function stems_of(text)
  local stems = {}
  for word in (text .. " " .. text:gsub("(%l)(%u)", "%1 %2")):lower():gmatch "%w+" do stems[stem(word)] = true end
  return stems
end

local function summary(topic) return topic.name .. " " .. topic.entry.description end

-- With its parameters and results, whose types spell out the choices that they take.
local function whole_text(topic)
  local parts = { summary(topic), topic.entry.type }
  for _, list in ipairs { topic.entry.params or {}, topic.entry.returns or {} } do
    for _, part in ipairs(list) do
      parts[#parts + 1] = ("%s %s %s"):format(part.name or "", part.type or "", part.description or "")
    end
  end
  return table.concat(parts, " ")
end

local function has_words(text, query)
  local stems = stems_of(text)
  for word in query:lower():gmatch "%w+" do
    if not stems[stem(word)] then return false end
  end
  return query:find "%w" ~= nil
end

-- From the most exact to the loosest; the first that finds anything decides.
local MATCHERS = {
  function(topic, query) return topic.name == query end,
  function(topic, query) return topic.name == "gt." .. query end,
  function(topic, query) return topic.name:lower() == ("gtrain." .. query):lower() end,
  function(topic, query) return last_word(topic.name):lower() == last_word(query):lower():gsub(" ", "") end,
  function(topic, query)
    return summary(topic):lower():find(query:lower(), 1, true) or has_words(summary(topic), query)
  end,
  function(topic, query) return has_words(whole_text(topic), query) end,
}

-- Those with more of the words in their names come first.
local function ranked(found, query)
  local scores = {}
  for place, topic in ipairs(found) do
    local stems, score = stems_of(topic.name), -place / (#found + 1)
    for word in query:lower():gmatch "%w+" do score = score + (stems[stem(word)] and 1 or 0) end
    scores[topic] = score
  end
  table.sort(found, function(a, b) return scores[a] > scores[b] end)
  return found
end

---@param catalogue gtrain.help.Catalogue
---@param query string
---@return gtrain.help.Topic[] found
---@return string? meant When nothing is found, a name that is spelt almost alike.
return function(catalogue, query)
  local found, names = {}, {}
  for _, matches in ipairs(MATCHERS) do
    for _, topic in ipairs(catalogue.topics) do
      if matches(topic, query) then found[#found + 1] = topic end
    end
    if #found > 0 then return ranked(found, query) end
  end
  for i, topic in ipairs(catalogue.topics) do names[i] = last_word(topic.name) end
  return found, core.suggest(last_word(query), names)
end
