// Package ops turns a topology into a program. [Main] brings flags,
// configuration, the store, signals, progress, a closing summary, telemetry and
// the dashboard. A larger service can use [Telemetry] and [Admin] on their own.
//
// This folder also has the files for deploying: see docs/operating.md.
package ops
