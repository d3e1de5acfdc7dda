package dashboard

import (
	"fmt"
	"html/template"
	"strconv"
	"strings"
	"time"

	"github.com/warrenjobs/warren"
)

var functions = template.FuncMap{
	"line": line, "lines": lines, "capital": capital, "join": strings.Join,
	"needs":  needs,
	"number": number[int], "number64": number[int64], "count": count, "size": size, "percent": percent, "fraction": fraction,
	"duration": duration, "clock": clock, "relative": relative, "runTime": runTime,
}

// number groups digits in threes.
func number[N int | int64](n N) string {
	text := strconv.FormatInt(int64(n), 10)
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

func size(bytes int) string {
	switch {
	case bytes >= 1<<20:
		return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
	case bytes >= 1<<10:
		return fmt.Sprintf("%.1f KiB", float64(bytes)/(1<<10))
	}
	return count(bytes, "byte")
}

// percent rounds down, so that 100% means finished.
func percent(fraction float64) string { return fmt.Sprintf("%d%%", int(100*fraction+1e-9)) }

func fraction(p warren.Progress) float64 {
	return min(max(float64(p.Done)/float64(max(p.Total, 1)), 0), 1)
}

// duration has at most two units.
func duration(d time.Duration) string {
	const day = 24 * time.Hour
	two := func(large time.Duration, largeName string, small time.Duration, smallName string) string {
		if d%large < small {
			return fmt.Sprintf("%d %s", d/large, largeName)
		}
		return fmt.Sprintf("%d %s %d %s", d/large, largeName, d%large/small, smallName)
	}
	switch {
	case d < time.Second:
		return fmt.Sprintf("%d ms", max(d, 0).Milliseconds())
	case d < 10*time.Second:
		return fmt.Sprintf("%.2g s", d.Seconds())
	case d < time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < time.Hour:
		return two(time.Minute, "min", time.Second, "s")
	case d < day:
		return two(time.Hour, "h", time.Minute, "min")
	}
	return two(day, "d", time.Hour, "h")
}

func clock(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 MST") }

func relative(t time.Time) string {
	switch age := time.Since(t).Truncate(time.Second); {
	case age > 0:
		return duration(age) + " ago"
	case age < 0:
		return "in " + duration(-age)
	}
	return "just now"
}

// runTime is empty for a job that has not run.
func runTime(job warren.Job) string {
	switch {
	case !hasRun(job):
		return ""
	case job.EndedAt.IsZero():
		return duration(time.Since(job.StartedAt))
	}
	return duration(job.EndedAt.Sub(job.StartedAt))
}
