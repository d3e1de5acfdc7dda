package dashboard

import (
	"context"
	"fmt"
	"time"

	"github.com/warrenjobs/warren"
)

// chart is a bar chart, with a Figure that sums it up and the value at its Top.
type chart struct {
	Name, Title, Figure, Caption, Top string
	Bars                              []bar
}

// bar has heights in percent. Peak is a paler bar behind it.
type bar struct {
	Height, Peak float64
	Label        string
}

func readCharts(ctx context.Context, client *warren.Client, p period) ([]chart, error) {
	steps, err := client.Activity(ctx, p.Span, p.Step)
	if err != nil {
		return nil, err
	}
	return []chart{
		countChart("Throughput", "succeeded", steps, p, func(a warren.Activity) int { return a.Succeeded }),
		countChart("Failures", "failed", steps, p, func(a warren.Activity) int { return a.Failed }),
		waitChart(steps),
	}, nil
}

func countChart(title, outcome string, steps []warren.Activity, p period, value func(warren.Activity) int) chart {
	var total, most int
	for _, step := range steps {
		total, most = total+value(step), max(most, value(step))
	}
	top := roundUp(most)
	c := chart{Name: outcome, Title: title, Figure: number(total), Caption: outcome, Top: number(top) + " in " + duration(p.Step)}
	for _, step := range steps {
		c.Bars = append(c.Bars, bar{
			Height: height(float64(value(step)), float64(top)),
			Label:  fmt.Sprintf("%s: %s %s", clock(step.At), number(value(step)), outcome),
		})
	}
	return c
}

func waitChart(steps []warren.Activity) chart {
	var longest time.Duration
	var seconds, attempts float64
	for _, step := range steps {
		n := float64(step.Succeeded + step.Failed)
		longest, seconds, attempts = max(longest, step.MaxWait), seconds+n*step.MeanWait.Seconds(), attempts+n
	}
	c := chart{Name: "waited", Title: "Waiting time", Figure: "–", Caption: "on average"}
	if attempts > 0 {
		c.Figure, c.Top = duration(time.Duration(seconds/attempts*float64(time.Second))), "longest "+duration(longest)
	}
	for _, step := range steps {
		c.Bars = append(c.Bars, bar{
			Height: height(step.MeanWait.Seconds(), longest.Seconds()), Peak: height(step.MaxWait.Seconds(), longest.Seconds()),
			Label: fmt.Sprintf("%s: %s on average, %s at most", clock(step.At), duration(step.MeanWait), duration(step.MaxWait)),
		})
	}
	return c
}

// height keeps the smallest value above zero visible.
func height(value, top float64) float64 {
	if value <= 0 || top <= 0 {
		return 0
	}
	return max(100*value/top, 1.5)
}

// roundUp rounds to one leading digit, and to at least 1.
func roundUp(n int) int {
	unit := 1
	for n > 10*unit {
		unit *= 10
	}
	return max((n+unit-1)/unit, 1) * unit
}
