package reading

import (
	"fmt"
	"strings"
	"testing"
)

// All logs in these tests are made up.

func read(log string) Summary {
	var r Reader
	_, _ = r.Write([]byte(log))
	return r.Summary(false)
}

func metricsOf(s Summary) string {
	var pairs []string
	for _, m := range s.Metrics {
		pairs = append(pairs, fmt.Sprintf("%s=%.6g", m.Name, m.Value))
	}
	return strings.Join(pairs, "; ")
}

var metricCases = []struct{ name, log, want string }{
	{"dictionaries", " 50%|█ | 5/10 [00:05<00:05,  1.00it/s]{'loss': 2.25, 'learning_rate': 4e-06, 'epoch': 1.5}\n{'train_runtime': 61.5, 'train_loss': 2.375, 'epoch': 2.0}\n",
		"loss=2.25; learning_rate=4e-06; train_runtime=61.5; train_loss=2.375"},
	{"a block", "***** eval metrics *****\n  epoch        =        3.0\n  eval_hit@5   =     0.7125\n  eval_runtime = 0:03:11.40\n  eval_loss    =        nan\n  eval_samples =        500\n  eval_zeta    = 0.5\n",
		"eval_hit@5=0.7125; eval_loss=NaN; eval_zeta=0.5"},
	{"a bar's figures", "Epoch 2:  40%|██   | 8/20 [00:32<00:48, 2.50it/s, v_num=3, val_iou=0.471]", "val_iou=0.471"},
	{"a box", "   Test metric      DataLoader 0\n────────\n    test_iou      0.52871\n    zeta      0.25\n", "test_iou=0.52871; zeta=0.25"},
	{"a ruled box", "┃ Test metric ┃ DataLoader 0 ┃\n┡━━━╇━━━┩\n│  test_iou │ 0.52871 │\n", "test_iou=0.52871"},
	{"dashes", "Epoch 2/8\n\b\b\b\r50/50 [=====] - 9s 120ms/step - loss: 3.1250e-03 - val_auc: 0.8125\n", "loss=0.003125; val_auc=0.8125"},
	{"running means", "Test: [  12/12]  Loss: 0.512 (0.834)  Acc@1: 81.20 (74.35)\n*** Best metric: 75.91 (epoch 63)\n", "Loss=0.834; Acc@1=74.35; Best metric=75.91"},
	{"error rates", " * Acc@1 61.250 (38.750) Acc@5 84.125 (15.875)\n{\n    \"model\": \"net\",\n    \"top1\": 61.25,\n    \"param_count\": 11.7,\n    \"crop_pct\": 0.875\n}\n", "Acc@1=61.25; Acc@5=84.125; top1=61.25"},
	{"averaged stats", "Epoch: [2]  [ 40/500]  eta: 0:05:02  loss: 3.318 (3.604)  max mem: 8000\nAveraged stats: loss: 3.207 (3.551)\n", "loss=3.551; max mem=8000"},
	{"a spread", "Epoch 3/10 acc: 0.85 (0.01) f1 = 0.71 ± 0.02\n", "acc=0.85; f1=0.71"},
	{"a logger", "2031-02-03 04:05:06,789 - det - INFO - Epoch(val) [4][120]\tsegm_mAP: 0.2720, segm_mAP_50: 0.4810, segm_mAP_copypaste: 0.272 0.481\n", "segm_mAP=0.272; segm_mAP_50=0.481"},
	{"dots in names", "02/03 04:05:06 - INFO - Iter(train) [ 500/20000]  eta: 1 day, 3:10:44  loss: 0.7713  aux.loss_ce: 0.1145\n", "loss=0.7713; aux.loss_ce=0.1145"},
	{"numbers in quotes", `[2031-02-03 04:05:06,789][valid][INFO] - {"epoch": 9, "valid_ppl": "21.62"}`, "valid_ppl=21.62"},
	{"bars between pairs", "epoch 009 | valid on 'valid' subset | loss 4.519 | ppl 22.92\n", "loss=4.519; ppl=22.92"},
	{"spaces only", "step 250: train loss 1.9208, val loss 2.0437\niter 250: loss 1.9154, time 38.30ms, mfu 9.20%\n", "train loss=1.9208; val loss=2.0437; loss=1.9154; time=38.3; mfu=9.2"},
	{"source code first", "import torch\nval_loss = 0.0\nbest_loss = 1e9\nlr = 0.0036\n    x = 0.5 * (a + b)\n    momentum = 0.95 # of the optimizer\nprint(f'val_loss:{v:.4f}')\nstep:20/900 val_loss:4.9162 train_time:6184ms\n", "val_loss=4.9162; train_time=6184"},
	{"a ratio", "Train Epoch: 2 [640/4000 (16%)]\tLoss: 0.512873\nTest set: Average loss: 0.2835, Accuracy: 1861/2000 (93%)\n", "Loss=0.512873; Average loss=0.2835; Accuracy=93.05"},
	{"a tracker's summary", "wandb: Run history:\nwandb:   dev/wer █▆▃▂▁\nwandb: \nwandb: Run summary:\nwandb:   dev/wer 0.24273\nwandb:   zeta 3\nwandb: \nwandb: Synced 5 W&B file(s), 0 media file(s)\n", "dev/wer=0.24273; zeta=3"},
	{"two columns", "-----------\n| rollout/        |       |\n|    ep_len_mean  | 200   |\n|    ep_rew_mean  | -157  |\n| time/           |       |\n|    total_timesteps | 4000 |\n", "ep_rew_mean=-157"},
	{"one task", "|puzzles|  2|none|  5|acc     |↑|0.462|±  |0.0143|\n|       |   |none|  5|acc_norm|↑|0.497|±  |0.0139|\n", "acc=0.462; acc_norm=0.497"},
	{"several tasks", "|Tasks|Version|Filter|n-shot|Metric|Value|   |Stderr|\n|--|--|--|--|--|--|--|--|\n|puzzles|2|none|5|acc|0.462|±|0.01|\n|sums|2|none|5|acc|0.125|±|0.01|\n", "puzzles acc=0.462; sums acc=0.125"},
	{"JSON", `{"epoch": 11, "dev_rmse": 0.6418, "dev_corr": -0.04, "tag": "a"}`, "dev_rmse=0.6418; dev_corr=-0.04"},
	{"JSON with settings", `{"model": "a", "seed": 1, "dropout": 0.1, "test_acc": 0.91}`, "test_acc=0.91"},
	{"colours", "[\x1b[37m03/02/31 04:05:06\x1b[0m] Epoch 8: d_err 5.417e-01  err 1.930e-01  a2b/R05 33.18%\n", "d_err=0.5417; err=0.193; a2b/R05=33.18"},
	{"home-made", "Epoch [6/20], Loss: 0.37, Val Acc: 73.6%\nsmape:0.1716, mase:0.7043\n", "Loss=0.37; Val Acc=73.6; smape=0.1716; mase=0.7043"},
	{"run-on", "Epoch 9/9\ntrain Loss: 0.3218 Acc: 0.9361\ndev Loss: 0.4218 Acc: 0.7361\n", "train Loss=0.3218; Acc=0.7361; dev Loss=0.4218"},
	{"a sum", "Holdout Score = 308 / 400 = 0.77\n", "Holdout Score=0.77"},
	{"one name twice", "train: loss 0.3 | val: loss 0.4\n{'cat': {'ap': 0.5}, 'dog': {'ap': 0.7}}\nacc: 0.1 acc: 0.2\n", "train loss=0.3; val loss=0.4; cat ap=0.5; dog ap=0.7"},
	{"sentences", "Accuracy of the network on the 500 test images: 54 %\nThe f1 is 0.75\nloss at step 100: 0.25\nTop 5 error: 0.125\n", "Accuracy of the network on the 500 test images=54; f1=0.75; loss=0.25; Top 5 error=0.125"},
	{"changes", "Epoch 3: val_loss improved from 0.52 to 0.49\nloss decreased (0.52 --> 0.49)\nloss: 0.52 -> 0.49\n", ""},
	{"wrapped numbers", "loss: tensor(0.25, device='cuda:0')\n{'auc': np.float64(0.75)}\nreward: 1,250.5\n", "loss=0.25; auc=0.75; reward=1250.5"},
	{"not finite", "step 1 loss: 2.5\nstep 2 loss: -nan ppl: inf\n", "loss=NaN; ppl=+Inf"},
	{"whole numbers", "score=42\nreward: -3\nerror: 2\ntest 2000\n", "score=42; reward=-3"},
	{"conditions", " Average Precision  (AP) @[ IoU=0.50      | area=   all | maxDets=100 ] = 0.625\n", "Average Precision (AP) @[ IoU=0.50 | area= all | maxDets=100 ]=0.625"},
	{"columns", "  Epoch  GPU_mem  box_loss  Instances  Size\n   3/50  2.1G  1.25  31  640: 100%|██| 9/9 [00:09<00:00, 1.0it/s]\n  Class  Images  Box(P  R  mAP50  mAP50-95): 100%|██| 2/2 [00:01<00:00, 1.5it/s]\n  all  40  0.5  0.25  0.375  0.125\n  cat  40  0.9  0.9  0.9  0.9\n",
		"box_loss=1.25; P=0.5; R=0.25; mAP50=0.375; mAP50-95=0.125"},
	{"ruled columns", "|  AP  | AP50 |\n|:----:|:----:|\n| 31.5 | 52.25 |\n", "AP=31.5; AP50=52.25"},
	{"other scripts", "验证，准确率：0.875\n", "准确率=0.875"},
	{"an unknown name alone", "zeta: 0.71\n", "zeta=0.71"},
	{"an unknown name at the end", "mixup: 0.8\nepoch 1 loss 0.5\nzeta: 0.71\n", "loss=0.5; zeta=0.71"},
	{"settings", "Namespace(lr=0.02, loss='l1', loss_weight=0.5, mixup=0.8)\nmodel: net\nseed: 1\nmixup: 0.8\nloss:\n  dice: 0.5\n  (norm): LayerNorm((64,), eps=1e-06)\npython fit.py --best_acc 0.75\n", ""},
	{"a scheduler's footer", "val acc: 0.75\nJob ID: 41\nNodes: 2\nCPU Efficiency: 51.4%\nMemory Utilized: 1.25 GB\nTotal time: 12.5\n", "val acc=0.75"},
	{"errors", "Traceback (most recent call last):\n  File \"fit.py\", line 8, in <module>\n    loss = 0.25\nValueError: loss: 0.5 is too high\nfit.py:88: UserWarning: acc=0.5\n", ""},
	{"nan as a word", "step 5 | lm loss: 2.5 | number of nan steps: 0 |\n", "lm loss=2.5"},
	{"a set's own", "[9]\tvalid_0's auc: 0.625\tvalid_0's logloss: 0.5\n", "valid_0's auc=0.625; valid_0's logloss=0.5"},
	{"a score with its parts", "BLEU4 = 31.25, 60.1/40.8/20.5/10.4 (BP=0.934, ratio=0.937)\n", "BLEU4=31.25"},
	{"lists of one", "| Epoch | recall | ndcg |\n| 6 | [0.25] | [0.125] |\n", "recall=0.25; ndcg=0.125"},
	{"settings with a measure's name", "seed: 1\nmodel: net\namp: True\nprecision: 16\nbest_acc: 0.0\nthe assigner of this model is as follows\n    min_iou=0.3,\n", ""},
	{"a score below a setting", "seed=1\nscore=42\n", "score=42"},
	{"a value that turns whole", "epoch 1 | loss 4.5 | wps 310.5 | bsz 8\nepoch 2 | loss 3.5 | wps 320 | bsz 8\n", "loss=3.5; wps=320"},
	{"units", "loss: 1.2k\nacc: 0.5.1\n", ""},
	{"rows far apart", "epoch  main/loss  val/loss  main/acc\n1      0.75       0.875     0.5\n" + strings.Repeat("a bar\n", 9) + "2      0.5                  0.625\n" + strings.Repeat("a bar\n", 9) + "7 0.1 0.2 0.3\n",
		"main/loss=0.5; val/loss=0.875; main/acc=0.625"},
	{"columns of two words", "  Iter   Train Loss   Left Time\n     1       0.7500       0.25s\n", "Train Loss=0.75; Left Time=0.25"},
	{"a blank key", "| run | epoch | loss | acc |\n| 0 | 1 | 0.5 | 0.25 |\n|   | 2 | 0.25 | 0.5 |\n", "loss=0.25; acc=0.5"},
	{"a row below another table's header", "Epoch  a_loss  b_loss\n1/9  0.5  0.25\nClass  Pictures  Found\nall  0.125  0.375\n", "a_loss=0.5; b_loss=0.25"},
	{"gathered columns", "Class  Box(P  mAP)  Mask(P  mAP): 100% ━━━ 2/2 1.5it/s 1.3s\nall  0.5  0.25  0.75  0.125\nall  0.5  0  0.75  0.375\n", "Box P=0.5; Box mAP=0; Mask P=0.75; Mask mAP=0.375"},
	{"a column for each set", "┃ Test metric ┃ Set 0 ┃ Set 1 ┃\n│ acc │ 0.5 │ 0.25 │\n", "Set 0 acc=0.5; Set 1 acc=0.25"},
	{"names after their values", "Epoch 3: 0.512 loss 0.871 acc 12.5 sec\n", ""},
	{"other ways to write numbers", "acc: 0,912\nmse: 3.25×10^-4\nf1: 76.1%/92.9%\nval_loss=2.e-05\nreturn=[23.]\nsaved a/auc=0.8125.pt\n", "val_loss=2e-05; return=23"},
	{"one name twice with one value", "train: acc 0.5, val: acc 0.25\ntrain: acc 0.75, val: acc 0.75\n", "train acc=0.75; val acc=0.75"},
	{"one of several things", "Class 0: recall 0.75\nClass 1: recall 0.25\nEasy   AP: 0.875\nHard   AP: 0.625\n", "Class 0 recall=0.75; Class 1 recall=0.25; Easy AP=0.875; Hard AP=0.625"},
	{"round numbers before the run", "iou: 0.5\nval_acc: 0.25\nlambda_loss: 0.125\ntop_p: 0.95\nepoch 1 loss 0.75\n", "val_acc=0.25; loss=0.75"},
	{"a logger's place", "a.trainer:261 - epoch: 3, loss: 0.5, v_num: 1.000\n", "loss=0.5"},
	{"infinity in a warning", "loss: 0.625\n[Warning] no split, best gain: -inf\n", "loss=0.625"},
	{"a bar that is cut short", " 10%|# | 1/10 [00:01<00:09, 1it/s, loss=0.9, acc=0.1]\r 90%|# | 9/10 [00:09<00:01, 1it/s, loss=0.125, acc=0.8\n", "loss=0.125"},
	{"a wrapped column", "Epoch 2/2 ━━━ 8/8 val_loss:  \n" + strings.Repeat(" ", 30) + "0.375 val_acc:\n" + strings.Repeat(" ", 30) + "0.875\nrecall:\n  0.5\n  0.25\n", "val_loss=0.375; val_acc=0.875"},
	{"a traceback in a box", "╭── Traceback (most recent call last) ──╮\n│ 3 │ loss = 0.125 │\n╰──╯\nKeyError: 'a'\n│ acc │ 0.5 │\n", "acc=0.5"},
	{"binary", "\xff\x01 ap=6 \x9c\n\xfe pq=6\nacc: 0.75\ncaf\xe9 loss: 0.5\n", "acc=0.75; loss=0.5"},
	{"the best epoch", "epoch 9: acc: 0.625\nBest epoch: 5, acc: 0.875, f1: 0.5\n", "acc=0.625; Best acc=0.875; f1=0.5"},
	{"a lone value that turns whole", "val_f1 0.625\nval_f1 0\n", "val_f1=0"},
	{"a dictionary over a bar's end", " 20%|# | 2/10 [00:02<00:08, 1.00it/s{'loss': 0.625, 'reward': 1.25}\n", "loss=0.625; reward=1.25"},
	{"a list before a pair", "hits@[1, 5] = [0.5, 0.75], mrr = 0.625\n", "mrr=0.625"},
	{"an earlier attempt", "acc: 0.5 loss: 0.25\n" + AttemptRule + "2 ---\nloss: 0.75\n", "loss=0.75"},
}

func TestMetrics(t *testing.T) {
	for _, c := range metricCases {
		if got := metricsOf(read(c.log)); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.name, got, c.want)
		}
	}
}

// drawn is a bar as tqdm draws it, at a second a step.
func drawn(label string, n, total int) string {
	return fmt.Sprintf("\r%s%3d%%|## | %d/%d [00:%02d<%02d:%02d,  1.00it/s]", label, 100*n/total, n, total, n%60, (total-n)/60, (total-n)%60)
}

var progressCases = []struct{ name, log, want string }{
	{"nothing", "02/03 04:05:06 mfu 11.20%\niter 750: loss 1.5\nAccuracy: 1861/2000 (93%)\n[1/3] Building\n", "unknown"},
	{"one bar", drawn("", 10, 200) + drawn("", 50, 200), "0.25 of the run, 2m30s left"},
	{"after loading", drawn("Loading shards: ", 1, 2) + drawn("Loading shards: ", 2, 2) + "\n" + drawn("", 50, 200), "0.25 of the run, 2m30s left"},
	{"loading", drawn("Loading shards: ", 1, 2), "0.5 of a part"},
	{"loaded", drawn("Loading shards: ", 2, 2), "unknown"},
	{"a bar long over", drawn("", 2, 2) + "\niter 10: loss 2.5\niter 20: loss 1.5\niter 30: loss 1.25\n", "unknown"},
	{"a numbered bar", drawn("Train     2: ", 50, 200), "0.25 of a part"},
	{"a bar of one round", drawn("Episode [1/16]: ", 50, 200), "0.25 of a part"},
	{"batches", "| epoch 1 | 50/ 200 batches | loss 5.5\n", "0.25 of a part"},
	{"bytes", "model.bin:  25%|#  | 1.2G/4.8G [00:10<00:30, 120MB/s]", "0.25 of a part"},
	{"a bar within it", drawn("", 50, 200) + "{'loss': 1.5, 'epoch': 1.0}\n" + drawn("", 3, 4) + "\x1b[A", "0.25 of the run, 2m30s left"},
	{"the final evaluation", drawn("", 200, 200) + "{'loss': 1.5, 'epoch': 1.0}\n" + drawn("", 3, 4), "0.75 of a part"},
	{"a bar that begins again", drawn("", 200, 200) + drawn("", 0, 200) + drawn("", 50, 200), "0.25 of a part"},
	{"ranks out of step", drawn("", 52, 200) + drawn("", 50, 200), "0.25 of the run, 2m30s left"},
	{"one epoch of an unknown number", drawn("Epoch 6: ", 80, 200) + "\n" + drawn("Validation DataLoader 0: ", 1, 4) + "\x1b[A", "0.4 of a part"},
	{"an epoch in the label", drawn("Epoch 2/4: ", 100, 200), "0.375 of the run"},
	{"an epoch above", "Epoch 2/4\n" + drawn("", 100, 200), "0.375 of the run"},
	{"an epoch below", drawn("", 200, 200) + "\nEpoch 1/4 loss: 0.5\n" + drawn("", 0, 200) + drawn("", 100, 200), "0.375 of the run"},
	{"a bar of epochs", drawn("", 0, 10) + "epoch 1 loss 0.5\n" + drawn("", 1, 10) + "epoch 2 loss 0.4\n" + drawn("", 2, 10), "0.2 of the run, 8s left"},
	{"a row of signs", "Epoch 4/12\n\r75/75 [=====] - 9s 120ms/step - loss: 0.5\n", "0.333 of the run"},
	{"a summed epoch", "Epoch [6/25], Loss: 0.47\n", "0.24 of the run"},
	{"epochs from 0", "Epoch 0/14\nloss: 0.5\nEpoch 3/14\n", "0.2 of the run"},
	{"steps in an epoch", "Epoch [2/5], Step [50/100], Loss: 0.5\n", "0.3 of the run"},
	{"a second model", "Epoch 4/4 loss: 0.5\nEpoch 1/4 loss: 0.9\n", "0.25 of a part"},
	{"steps", "step:450/1800 val_loss:3.9\n", "0.25 of the run"},
	{"steps with a time", "02/03 04:05:06 - Iter(train) [ 1000/4000]  eta: 2 days, 3:10:44  loss: 0.8\nIter(val) [5/10] eta: 0:00:05 time: 0.1\n", "0.25 of the run, 51h10m44s left"},
	{"steps over epochs", "epoch 1 step 100/1000 loss 0.5\nepoch 2 step 250/1000 loss 0.4\n", "0.25 of the run"},
	{"an epoch's time", "Epoch: [7]  [ 50/200]  eta: 0:06:02  loss: 2.3 (2.6)\n", "0.25 of a part"},
	{"lines in the course of an epoch", "epoch [2/10] loss: 0.5\nepoch [2/10] loss: 0.25\nepoch [3/10] loss: 0.25\n", "0.2 of the run"},
	{"steps after their count", "Epoch 3/10, 50/100 steps, loss: 0.5\n", "0.25 of the run"},
	{"a single epoch", drawn("Epoch 1/1: ", 50, 200), "0.25 of the run"},
	{"a single epoch in each round", drawn("Round [1/16]: ", 50, 200) + "\n" + drawn("epoch [1/1]: ", 8, 8) + drawn("Round [1/16]: ", 100, 200), "0.5 of a part"},
	{"a bar of one step", drawn("", 1, 1), "unknown"},
	{"a bar without a drawing", " 25% 50/200 [00:50<02:30, 1.00it/s]", "0.25 of the run, 2m30s left"},
	{"a bar without brackets", "25% ━━╸──── 50/200 1.0it/s 50.0s<2:30", "0.25 of the run, 2m30s left"},
	{"no fraction", "Epoch(val) [9][310]\tmAP: 0.3\n", "unknown"},
	{"an earlier attempt", drawn("", 50, 200) + "\n" + AttemptRule + "2 ---\n", "unknown"},
}

func describe(p Progress) string {
	switch {
	case !p.Known:
		return "unknown"
	case !p.WholeRun && p.Left == 0:
		return fmt.Sprintf("%.3g of a part", p.Fraction)
	case p.Left == 0:
		return fmt.Sprintf("%.3g of the run", p.Fraction)
	}
	return fmt.Sprintf("%.3g of the run, %v left", p.Fraction, p.Left)
}

func TestProgress(t *testing.T) {
	for _, c := range progressCases {
		if got := describe(read(c.log).Progress); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func traceback(source, exception string) string {
	return "Traceback (most recent call last):\n  File \"fit.py\", line 3, in <module>\n    " + source + "\n    ^^^\n" + exception + "\n"
}

var launcher = "E0203 04:05:06.000 7 torch/distributed/elastic/multiprocessing/api.py:1] failed (exitcode: 1) local_rank: 0\n" +
	traceback("raise ChildFailedError(", "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ") +
	"======\nfit.py FAILED\n------\nRoot Cause (first observed failure):\n[0]:\n  exitcode  : 1 (pid: 7)\n  error_file: <N/A>\n"

const timeOut = "[E ProcessGroupNCCL.cpp:1] [Rank 3] Watchdog caught collective operation timeout: 600000 ms\n"

var causeCases = []struct{ name, log, want string }{
	{"none", "loss: 0.5\ntest error: 0.25\n0 errors\nfit.py:3: UserWarning: an error may follow\nWARNING: ImportError: no apex\n", ""},
	{"under a launcher", traceback("f()", "ValueError: no rows") + launcher, "ValueError: no rows"},
	{"a launcher alone", launcher, ""},
	{"arguments", "usage: fit.py [-h]\nfit.py: error: unrecognized arguments: --dpeth=8\n" + launcher + "srun: error: node1: task 0: Exited with exit code 1\n", "fit.py: error: unrecognized arguments: --dpeth=8"},
	{"a launcher's line", "ValueError: no rows\n[04:05] [ERROR] [launch.py:1:sigkill_handler] ['python'] exits with return code = 1\n", "ValueError: no rows"},
	{"a launcher's exception", traceback("f()", "KeyError: 'a'") + traceback("run()", "subprocess.CalledProcessError: Command 'x' returned 1."), "KeyError: 'a'"},
	{"a signal", traceback("f()", "elastic.api.SignalException: Process 7 got signal: 1"), "elastic.api.SignalException: Process 7 got signal: 1"},
	{"a signal in the launcher's full name", traceback("f()", "torch.distributed.elastic.multiprocessing.api.SignalException: Process 7 got signal: 1"), "torch.distributed.elastic.multiprocessing.api.SignalException: Process 7 got signal: 1"},
	{"a child's signal", launcher + "  traceback : Signal 11 (SIGSEGV) received by PID 7\n=====\n", "Signal 11 (SIGSEGV) received by PID 7"},
	{"hints", "Error executing job with overrides: []\n" + traceback("f()", "KeyError: 'a'") + "\nSet the environment variable HYDRA_FULL_ERROR=1 for more.\nwandb: Find logs at: x\nDone.\n", "KeyError: 'a'"},
	{"after a bar", drawn("", 1, 9) + traceback("f()", "torch.OutOfMemoryError: CUDA out of memory.") + drawn("", 1, 9), "torch.OutOfMemoryError: CUDA out of memory."},
	{"a time-out", timeOut + launcher, "Watchdog caught collective operation timeout: 600000 ms"},
	{"a time-out that follows", "[rank1]: MemoryError: no room\n" + strings.Repeat("noise\n", 2000) + timeOut + traceback("f()", "RuntimeError: Connection reset by peer"), "MemoryError: no room"},
	{"a chain", traceback("f()", "KeyError: 'a'") + "\nDuring handling of the above exception, another exception occurred:\n\n" + traceback("g()", "AttributeError: no a"), "AttributeError: no a"},
	{"a wrapper", traceback("f()", "OSError: Caught OSError in DataLoader worker process 5.") + "Original " + traceback("g()", "OSError: a.wav is cut"), "OSError: a.wav is cut"},
	{"detail below", traceback("f()", "RuntimeError: Error(s) in loading state_dict for Net:") + "\tMissing key(s): \"w\".\nmore\n", `RuntimeError: Error(s) in loading state_dict for Net: Missing key(s): "w".`},
	{"a kernel", "/a/Foo.cu:12: kernel: block: [1,0,0], thread: [7,0,0] Assertion `i < n` failed.\n" + traceback("f()", "RuntimeError: CUDA error: device-side assert triggered") + "CUDA kernel errors might be reported later\n", "Assertion `i < n` failed."},
	{"no message", traceback("assert len(rows) == 3", "AssertionError"), "AssertionError at: assert len(rows) == 3"},
	{"any name", "[rank2]: Traceback (most recent call last):\n[rank2]:   File \"a.py\", line 1\n[rank2]:     f()\n[rank2]: data.NoSuchSplit: dev\n", "data.NoSuchSplit: dev"},
	{"while Python ends", traceback("f()", "KeyError: 'a'") + "Exception ignored in: <function Loader.__del__>\n" + traceback("g()", "AttributeError: no a"), "KeyError: 'a'"},
	{"frames in a message", traceback("f()", "NoRoomError: in a graph") + "  File \"a.py\", line 1\n    g()\nNode: 'a'\n", "NoRoomError: in a graph"},
	{"a refusal before a hint", "Could not override 'a'.\nSet the environment variable HYDRA_FULL_ERROR=1 for more.\n", "Could not override 'a'."},
	{"a crash that others notice", traceback("f()", "RuntimeError: Connection reset by peer") + launcher + "  traceback : Signal 11 (SIGSEGV) received by PID 7\n", "Signal 11 (SIGSEGV) received by PID 7"},
	{"a kill that others notice", timeOut + launcher + "  traceback : Signal 9 (SIGKILL) received by PID 7\n", "Signal 9 (SIGKILL) received by PID 7"},
	{"signals after a time-out", timeOut + "  traceback : Signal 9 (SIGKILL) received by PID 8\n" + launcher + "  traceback : Signal 6 (SIGABRT) received by PID 7\n", "Watchdog caught collective operation timeout: 600000 ms"},
	{"C++", "terminate called after throwing an instance of 'std::runtime_error'\n  what():  no such device\n", "no such device"},
	{"the shell", "bash: line 1: pyhton: command not found\n", "bash: line 1: pyhton: command not found"},
	{"a plain error", "starting\nERROR: no data in /a\n", "ERROR: no data in /a"},
	{"an old traceback", traceback("f()", "KeyError: 'a'") + strings.Repeat("loss: 0.5\n", 20), ""},
	{"an earlier attempt", traceback("f()", "KeyError: 'a'") + AttemptRule + "2 ---\n", ""},
	{"a long line", "OSError: " + strings.Repeat("/path", 100) + " is cut\n", "OSError: " + strings.Repeat("/path", 34) + "/…" + "th" + strings.Repeat("/path", 22) + " is cut"},
}

func TestCause(t *testing.T) {
	for _, c := range causeCases {
		if got := read(c.log).Cause; got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.name, got, c.want)
		}
	}
}
