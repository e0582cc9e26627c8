package yamlcut

import "fmt"

// A level is an entry that may be all that separates a more deeply indented one from the entries above.
type level struct {
	piece  *Piece
	indent int
	dash   bool
	anchor []string // its made-up anchor, once it needs one
}

// commonIndent is the deepest indent of an ordinary list entry.
const commonIndent = 2

// keepApart keeps the removal of an entry from changing what a file with mixed indents means:
//
//	tasks:
//	- run: |
//	    a
//	- b
//	    - c
//
// These are three tasks. But if b left the file first, "- c" would become a line
// of a's script. The live file already has a rule that helps: an entry that
// defines an anchor stays until all that use the anchor have left. So b is given
// a made-up anchor, and c is said to use it. Its name holds a space, which no real
// anchor's can, and it is never written to the file.
//
// Whether b is needed depends on what is above it, which the reader of an append
// does not see. So every indented entry holds back the nearest one above it that is
// indented less. A list at commonIndent is too usual for that, and is spared unless some
// entry could take in so shallow a line. Such an entry defines a made-up anchor
// too, since entries that define one are read again with every append.
//
// First is the entry's first line, least its least indent, and takesFrom is as for a block.
func (c *cutter) keepApart(p *Piece, first line, least, takesFrom int) {
	dash := first.isDash()
	for len(c.above) > 0 {
		top := c.above[len(c.above)-1]
		if first.indent > 0 && (top.indent < first.indent || top.dash && !dash) {
			break
		}
		c.above = c.above[:len(c.above)-1]
	}
	if len(c.above) > 0 && (!dash || first.indent > commonIndent || c.shallowTaker) {
		top := c.above[len(c.above)-1]
		if top.anchor == nil {
			top.anchor = []string{fmt.Sprintf("indent %d %t", top.indent, top.dash)}
			top.piece.Defines = append(top.piece.Defines, top.anchor...)
		}
		p.Uses = top.anchor
	}
	if 0 < takesFrom && takesFrom <= commonIndent {
		c.shallowTaker = true
		p.Defines = append(p.Defines, "takes shallow lines")
	}
	if p.Kind == Frame {
		c.above = c.above[:0] // it never leaves, so it keeps them apart for good
	} else {
		c.above = append(c.above, &level{piece: p, indent: least, dash: dash})
	}
}
