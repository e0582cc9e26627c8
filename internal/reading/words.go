package reading

import (
	"path"
	"slices"
	"strings"
	"unicode"
)

// This file has the words by which a name is known. A name without any can still be a metric; see judge.go.

// A sense is what a word suggests. A word may have several.
type sense uint32

const (
	measures   sense = 1 << iota // how good a model is
	splits                       // which data that was measured on
	configures                   // something that is chosen, and not measured
	costs                        // time, memory and speed, and what else is printed along the way
	countsEpoch
	countsStep
	countsBatch // within an epoch
	links       // a small word of a sentence, with which no name ends
	levels      // of a logger
	takesNumber // the number after it belongs to the name, as in "top 5 error"
	sidework    // what a bar may count that is not the run
	heads       // a block of results
	totals      // a row that sums up a table
	literal     // a value that only a setting has
	elsewhen    // the counter after it is not where the run is now
	governs     // a name that begins with it is a setting, whatever follows
)

var vocabulary = senses(map[sense]string{
	measures: `loss losses acc accu accuracy accuracies err error errors ppl perplexity auc auroc auprc aupr roc f1 fscore fmeasure map ap ar iou miou dice
		bleu sacrebleu rouge rougel rougelsum meteor cider chrf wer cer eer reward rewards rew return returns score scores metric
		mse rmse mae mape smape mase rse nll elbo bpc bpd bpb psnr ssim lpips fid precision prec recall sensitivity specificity
		corr correlation pearson pearsonr spearman spearmanr mcc kappa ndcg mrr hit hits hr top em exact nmi ari r2 ece success fitness aacc macc
		xent pesq stoi sdr sisdr sisnr pck nds pq mota hota idf1 mpjpe ade fde bacc uar rank-1 rank-5 rank-10
		准确率 精度 损失`,
	splits: `train training tr trn val valid validation vali dev test testing eval evaluation holdout best final avg average mean`,
	configures: `weight weights coef coeff coefficient lambda factor scale scaling alpha beta beta1 beta2 betas gamma eps epsilon momentum decay wd
		dropout drop smoothing ratio frac fraction split size sizes dim dims len length num n number count interval every freq frequency
		threshold thresh thr thres margin patience tolerance tol delta clip warmup seed epochs steps workers type mode fn func function
		prob probability p k temperature temp tau ema target version port pid rank id device gpu gpus cuda nodes cores cpus code exitcode errno status line
		params parameters param samples examples images classes layers batches limit init initial python torch pytorch driver mixed pct crop`,
	costs: `time times runtime elapsed eta duration took sec secs second seconds ms minutes min hours speed throughput fps wps ups ips latency
		mem memory ram vram mb gb mib gib allocated reserved efficiency utilized utilization usage lr learning flops flos gflops tflops remaining cost wall`,
	countsEpoch: `epoch ep`,
	countsStep:  `step iter iters iteration it itr global_step globalstep update updates num_updates episode round timestep timesteps total_timesteps`,
	countsBatch: `batch batch_idx minibatch`,
	links:       `to from by in on at of for with is was are be than the a an and or as after about over under into not if got reached using use took`,
	levels:      `info debug warning warn critical notice`,
	takesNumber: `the on of top class task fold layer`,
	sidework: `loading load downloading download fetching uploading saving writing reading map mapping filter tokenizing tokenize tokenizer preprocessing
		preparing extracting scanning caching resolving indexing building compiling capturing converting split shards dataset sanity finding warmup
		val valid validation validating validate eval evaluating evaluation evaluate test testing predicting prediction class`,
	heads:    `metric metrics result results summary scores`,
	totals:   `all overall average avg mean total`,
	literal:  `true false none null`,
	governs:  `lambda num n coef use top_p top_k`,
	elsewhen: `best from start last max per each every num total save`,
})

func senses(lists map[sense]string) map[string]sense {
	all := map[string]sense{}
	for s, list := range lists {
		for w := range strings.FieldsSeq(list) {
			all[w] |= s
		}
	}
	return all
}

// A meaning is what a word or a name says.
type meaning struct {
	whole sense // of all of it, as one word; for train/epoch, of its last part
	any   sense // of any of its words
	class class

	source bool // it is that of a file of code
}

// A class says what a name is likely to be.
type class byte

const (
	unknownName class = iota
	measureName
	splitName // such as "val" or "test_r", which measures something if its value has decimals
	costName
	settingName
)

// meaningOf reads a name. The last word that says anything decides, so loss_weight is a setting, and weight_loss a measure.
func meaningOf(name string) (m meaning) {
	lower := strings.ToLower(name)
	m.whole = vocabulary[lower[strings.LastIndexByte(lower, '/')+1:]]
	m.source = slices.Contains([]string{".py", ".cc", ".cpp", ".cu", ".c", ".h", ".sh"}, path.Ext(name))

	decided := false
	words := wordsOf(name)
	for _, w := range words {
		s := vocabulary[w]
		if s == 0 {
			s = vocabulary[strings.TrimRight(w, "0123456789")] // top5, AP50
		}
		if s == 0 && strings.HasSuffix(w, "loss") {
			s = measures // logloss, CTCLoss
		}
		m.any |= s
		switch {
		case decided:
		case s&links != 0 && m.class != unknownName:
			decided = true // "accuracy on the test images" is an accuracy
		case s&measures != 0:
			m.class = measureName
		case s&costs != 0:
			m.class = costName
		case s&configures != 0 && (len(w) > 1 || m.class != measureName): // but not mAP_p, or acc@k
			m.class = settingName
		}
	}
	switch {
	case m.whole&governs != 0, len(words) > 1 && vocabulary[words[0]]&governs != 0 && m.class == measureName:
		m.class = settingName
	case m.whole&measures != 0:
		m.class = measureName
	}
	if m.class == unknownName && m.any&splits != 0 {
		m.class = splitName
	}
	return m
}

// wordsOf cuts a name at its punctuation, and where a capital follows two small letters, and makes it lower case.
func wordsOf(name string) []string {
	var spaced strings.Builder
	small := 0
	for _, r := range name {
		if unicode.IsUpper(r) && small >= 2 {
			spaced.WriteByte(' ')
		}
		small++
		if !unicode.IsLower(r) {
			small = 0
		}
		spaced.WriteRune(unicode.ToLower(r))
	}
	return strings.FieldsFunc(spaced.String(), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

// A nameCache holds the meanings of the names seen lately. Most lines of a log repeat the same few.
type nameCache map[string]*name

// A name is the text of a word or a phrase, with its meaning.
type name struct {
	text string
	meaning
}

const (
	longestName = 100
	cachedNames = 4096
)

var noName = new(name)

func (c *nameCache) get(text []byte) *name {
	if len(text) > longestName {
		return noName
	}
	if n := (*c)[string(text)]; n != nil {
		return n
	}
	if *c == nil || len(*c) == cachedNames {
		*c = nameCache{}
	}
	n := &name{text: string(text)}
	n.meaning = meaningOf(n.text)
	(*c)[n.text] = n
	return n
}

// wordAt returns the meaning of a token, which is none unless it is a word.
func (l *line) wordAt(i int) *name {
	if l.at(i).kind != word {
		return noName
	}
	t := &l.tokens[i]
	if t.name == nil {
		t.name = l.names.get(l.text[t.start:t.end])
	}
	return t.name
}

// nameOf returns the meaning of a run of tokens.
func (l *line) nameOf(first, last int) *name {
	if first == last {
		return l.wordAt(first)
	}
	return l.names.get(l.span(first, last))
}

// is reports whether a token is a word with one of some senses.
func (l *line) is(i int, s sense) bool { return l.wordAt(i).whole&s != 0 }
