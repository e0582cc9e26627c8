package queue

import "strings"

func splitOptionWords(s string) (words []string, expands bool, err error) {
	return strings.Fields(s), false, nil
}
