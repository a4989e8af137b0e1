-- Lines up rows of text in columns.

---@param rows string[][]
---@param aligns string "<" or ">" for each column. Those past its end go to the right.
---@return string
return function(rows, aligns)
  local widths, lines = {}, {}
  for _, row in ipairs(rows) do
    for i, cell in ipairs(row) do widths[i] = math.max(widths[i] or 0, utf8.len(cell) or #cell) end
  end
  for r, row in ipairs(rows) do
    local cells = {}
    for i, cell in ipairs(row) do
      local padding = (" "):rep(widths[i] - (utf8.len(cell) or #cell))
      cells[i] = aligns:sub(i, i) == "<" and cell .. padding or padding .. cell
    end
    lines[r] = table.concat(cells, "  "):gsub(" +$", "")
  end
  return table.concat(lines, "\n")
end
