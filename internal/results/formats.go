package results

import (
	"encoding/csv"
	"regexp"
	"strings"

	"gpuqueue/internal/text"
)

// Any of these formats may be printed on a terminal, so each cell passes through text.Line first.

// exactDigits are all that a float64 holds for certain. More would show the rounding of a mean.
const exactDigits = 15

// grid returns the headings and then each row's cells, as write gives them.
func (t Table) grid(write func(Column, Cell) string) [][]string {
	lines := make([][]string, 1+len(t.Rows))
	for _, c := range t.Columns {
		lines[0] = append(lines[0], write(c, Cell{Text: text.Line(c.Heading)}))
		for i, row := range t.Rows {
			cell := row.Cell(c)
			cell.Text = text.Line(cell.Text)
			lines[1+i] = append(lines[1+i], write(c, cell))
		}
	}
	return lines
}

// CSV writes the table for programs and spreadsheets, with metrics unrounded.
// Text that a spreadsheet would run as a formula gets a leading apostrophe.
func (t Table) CSV() string {
	var out strings.Builder
	_ = csv.NewWriter(&out).WriteAll(t.grid(func(c Column, cell Cell) string { // a Builder takes everything
		switch {
		case cell.IsNumber && c.Kind >= Metric:
			return Number(cell.Number, exactDigits)
		case !cell.IsNumber && formula.MatchString(cell.Text):
			return "'" + cell.Text
		}
		return cell.Text
	}))
	return out.String()
}

var formula = regexp.MustCompile(`^\s*[-+=@]`)

// Markdown writes a table as GitHub reads it.
func (t Table) Markdown() string {
	lines := t.grid(func(_ Column, cell Cell) string { return escapeMarkdown(cell.Text) })
	rule := t.alignments("---", "--:")

	var out strings.Builder
	for i, line := range lines {
		out.WriteString("| " + strings.Join(line, " | ") + " |\n")
		if i == 0 {
			out.WriteString("| " + strings.Join(rule, " | ") + " |\n")
		}
	}
	return out.String()
}

var (
	markdownSpecials = strings.NewReplacer(
		`\`, `\\`, "|", `\|`, "*", `\*`, "`", "\\`", "[", `\[`, "]", `\]`, "~", `\~`, "$", `\$`,
		"&", "&amp;", "<", "&lt;", ">", "&gt;",
	)
	// Within a word, as in val_acc, an underscore means itself.
	outerUnderscores = regexp.MustCompile(`\b_+|_+\b`)
)

func escapeMarkdown(s string) string {
	return outerUnderscores.ReplaceAllStringFunc(markdownSpecials.Replace(s), func(run string) string { return strings.Repeat(`\_`, len(run)) })
}

// LaTeX writes a tabular that needs no package.
func (t Table) LaTeX() string {
	lines := t.grid(func(_ Column, cell Cell) string { return latexSpecials.Replace(cell.Text) })

	var out strings.Builder
	out.WriteString(`\begin{tabular}{` + strings.Join(t.alignments("l", "r"), "") + "}\n\\hline\n")
	for i, line := range lines {
		out.WriteString(strings.Join(line, " & ") + " \\\\\n")
		if i == 0 {
			out.WriteString("\\hline\n")
		}
	}
	out.WriteString("\\hline\n\\end{tabular}\n")
	return out.String()
}

// A [ or * that opens a row would be read as part of the \\ above it, and -- would become one dash.
var latexSpecials = strings.NewReplacer(
	`\`, `\textbackslash{}`, "{", `\{`, "}", `\}`, "$", `\$`, "&", `\&`, "#", `\#`, "%", `\%`, "_", `\_`,
	"^", `\textasciicircum{}`, "~", `\textasciitilde{}`, "<", `\textless{}`, ">", `\textgreater{}`, "|", `\textbar{}`,
	"[", "{[}", "*", "{*}", "--", "-{}-{}",
)

// alignments gives each column one of two marks: right for those that are always numbers.
func (t Table) alignments(left, right string) (marks []string) {
	for _, c := range t.Columns {
		if c.Kind == Name || c.Kind == State || c.Kind == Param {
			marks = append(marks, left)
		} else {
			marks = append(marks, right)
		}
	}
	return marks
}
