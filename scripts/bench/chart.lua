-- Draws the README's chart from docs/performance.md: a bar for each table row that ends in a speed-up, grouped under
-- the headings, which name the hardware and the peers. Run it from the project's root.
-- usage: gtrain scripts/bench/chart.lua [OUTPUT.svg]
local WIDTH, LABELS_END, PARITY, PER_DOUBLING = 800, 335, 490, 72
local TOP, ROW, HEADING = 40, 19, 30
local FASTER, SLOWER = "#2a6fb0", "#d1601c"

local function read_groups(path)
  local groups, labels = {}, {}
  for line in io.lines(path) do
    local heading, name, ratio = line:match "^### (.*)", line:match "^| `(.-)` .*| ([%d.]+)x |$"
    if heading then groups[#groups + 1] = { title = heading } end
    if name then
      if not labels[name] then -- only a model's first row describes it
        labels[name] = ("%s, batch %s"):format(line:match "^|.-| (.-) | (.-) |")
      end
      table.insert(groups[#groups], { label = labels[name], ratio = ratio })
    end
  end
  return groups
end

local function x_of(ratio) return PARITY + PER_DOUBLING * math.log(ratio, 2) end

local parts = {}
local function add(format, ...) parts[#parts + 1] = format:format(...) end

local function text(x, y, anchor, words, style)
  add('<text x="%.1f" y="%d" text-anchor="%s"%s>%s</text>', x, y, anchor, style or "", words)
end

local function draw_grid(top, height)
  for power = -2, 3 do
    add('<path d="M%.1f %dv%d" stroke="%s"/>', x_of(2 ^ power), top, height, power == 0 and "#222" or "#e4e4e4")
  end
end

local function draw_bar(bar, top)
  local x = x_of(tonumber(bar.ratio))
  local is_faster = x >= PARITY
  text(LABELS_END, top + 14, "end", bar.label)
  add('<rect x="%.1f" y="%d" width="%.1f" height="13" fill="%s"/>',
    math.min(x, PARITY), top + 3, math.abs(x - PARITY), is_faster and FASTER or SLOWER)
  text(math.max(x, PARITY) + 5, top + 14, "start", bar.ratio .. "x")
end

text(12, 24, "start", "Training speed relative to PyTorch and JAX", ' font-size="16" font-weight="bold"')
local y = TOP
for _, group in ipairs(read_groups "docs/performance.md") do
  if #group > 0 then
    text(12, y + HEADING - 8, "start", group.title, ' font-weight="bold"')
    y = y + HEADING
    draw_grid(y, #group * ROW)
    for i, bar in ipairs(group) do draw_bar(bar, y + (i - 1) * ROW) end
    y = y + #group * ROW
  end
end
for power = -2, 3 do text(x_of(2 ^ power), y + 16, "middle", ("%gx"):format(2 ^ power)) end
text(PARITY - 8, y + 36, "end", "gtrain is slower", (' fill="%s"'):format(SLOWER))
text(PARITY + 8, y + 36, "start", "gtrain is faster (log scale)", (' fill="%s"'):format(FASTER))

local file <close> = assert(io.open(arg[1] or "docs/speed.svg", "w"))
assert(file:write(([[
<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%d" font-family="sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="white"/>
%s
</svg>
]]):format(WIDTH, y + 48, WIDTH, table.concat(parts, "\n"))))
