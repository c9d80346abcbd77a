// Package codec is what the engine does with values of any type: it encodes them for the
// store and for other workers, hashes their content, and estimates their size.
//
// Each of these is compiled once for a type, into a plan that finds the parts of a value by their offsets.
// All functions are safe for concurrent use, and none keeps the value that it is given.
//
// The encoding is CBOR, in three forms that one reader takes:
//
//   - The usual form has field names, and leaves fields out as their tags ask. For a type that can be a key it is, byte for
//     byte, what fxamacker/cbor writes, since these bytes are the key's stored name.
//   - The exact form leaves no field out, and has tags for what CBOR would lose, such as a pointer to nil.
//   - The packed form is for values that are stored together. A struct is an array of its fields and a time is a
//     number, and a [Shape] has the field names once for all of them.
//
// The CBOR library is left with the types that encode themselves, and with any item that is not of the kind
// which the plan writes. It converts that item, or says why it does not fit.
package codec
