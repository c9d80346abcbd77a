// Package opaque carries a Redis client through the engine without showing its type.
//
// A redis.Client holds a generic pointer to itself, for which the compiler makes some 3,000 methods
// in every package whose types lead to it. If the engine's did, that would double a user's build time.
package opaque

import "github.com/redis/go-redis/v9"

// Redis holds a client. It has no methods, since their signatures would lead there too.
type Redis struct{ client any }

// Hide returns a holder of client.
func Hide(client redis.UniversalClient) *Redis { return &Redis{client} }

// Client returns what r holds.
func Client(r *Redis) redis.UniversalClient { return r.client.(redis.UniversalClient) }
