-- Run by test_neovim.py: opens a file with a misspelling, fixes it, hovers, and prints what it saw as JSON.
local file, command, hover_line, hover_column = arg[1], vim.json.decode(arg[2]), tonumber(arg[3]), tonumber(arg[4])
local PATIENCE = 120000

local function wait(what, condition)
  assert(vim.wait(PATIENCE, condition, 20), "timed out waiting for " .. what)
end

vim.cmd("filetype on")
vim.lsp.config("tile_lint", { cmd = command, filetypes = { "python" }, root_markers = { "pyproject.toml", ".git" } })
vim.lsp.enable("tile_lint")
vim.cmd.edit(vim.fn.fnameescape(file))

local function errors()
  return vim.diagnostic.get(0, { severity = { min = vim.diagnostic.severity.WARN } })
end

wait("a diagnostic", function() return #errors() > 0 end)
local found = errors()[1]
local client = vim.lsp.get_clients({ bufnr = 0 })[1]
local seen = {
  encoding = client.offset_encoding,
  code = found.code,
  underlined = vim.api.nvim_buf_get_text(0, found.lnum, found.col, found.end_lnum, found.end_col, {})[1],
}

vim.api.nvim_win_set_cursor(0, { found.lnum + 1, found.col })
vim.lsp.buf.code_action({ apply = true, filter = function(action) return action.isPreferred end })
wait("the fix", function() return vim.bo.modified and #errors() == 0 end)
vim.cmd("silent write")

vim.api.nvim_win_set_cursor(0, { hover_line + 1, hover_column })
local params = vim.lsp.util.make_position_params(0, client.offset_encoding)
seen.hover = client:request_sync("textDocument/hover", params, PATIENCE, 0).result.contents.value
io.stdout:write(vim.json.encode(seen))
