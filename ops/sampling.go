package ops

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/time/rate"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/telemetry"
)

// samplingFromEnv reads OTEL_TRACES_SAMPLER. The engine applies it to messages
// itself, since asking the SDK would cost more than most messages do. The sampler
// is for the program's own spans, and lets the engine's through.
func samplingFromEnv() (holdfast.Sampling, sdktrace.Sampler, error) {
	name := setting("OTEL_TRACES_SAMPLER")
	kind, parentBased := strings.CutPrefix(name, "parentbased_")
	sampling := holdfast.Sampling{FollowCallers: parentBased}
	switch {
	case name == "":
		perSecond := engine.DefaultSampling.PerSecond
		return holdfast.Sampling(engine.DefaultSampling), ownSpans{sdktrace.ParentBased(limited{rate.NewLimiter(rate.Limit(perSecond), int(perSecond))})}, nil
	case kind == "always_on":
		sampling.Share = 1
	case kind == "traceidratio":
		text := cmp.Or(setting("OTEL_TRACES_SAMPLER_ARG"), "1")
		var err error
		if sampling.Share, err = strconv.ParseFloat(text, 64); err != nil || !(sampling.Share >= 0 && sampling.Share <= 1) {
			return sampling, nil, fmt.Errorf("OTEL_TRACES_SAMPLER_ARG is %q, and must be from 0 to 1", text)
		}
	case kind != "always_off":
		return sampling, nil, fmt.Errorf("OTEL_TRACES_SAMPLER is %q, and must be always_on, always_off or traceidratio, with or without parentbased_", name)
	}
	return sampling, ownSpans{sdktrace.ParentBased(sdktrace.TraceIDRatioBased(sampling.Share))}, nil
}

// ownSpans applies a sampler to all spans but the engine's.
type ownSpans struct{ sdktrace.Sampler }

func (s ownSpans) ShouldSample(p sdktrace.SamplingParameters) sdktrace.SamplingResult {
	if slices.Contains(p.Attributes, telemetry.System) {
		return sdktrace.AlwaysSample().ShouldSample(p)
	}
	return s.Sampler.ShouldSample(p)
}

// limited samples so many spans a second.
type limited struct{ limiter *rate.Limiter }

func (l limited) ShouldSample(p sdktrace.SamplingParameters) sdktrace.SamplingResult {
	if l.limiter.Allow() {
		return sdktrace.AlwaysSample().ShouldSample(p)
	}
	return sdktrace.NeverSample().ShouldSample(p)
}

func (l limited) Description() string { return fmt.Sprintf("RateLimited{%v}", l.limiter.Limit()) }
