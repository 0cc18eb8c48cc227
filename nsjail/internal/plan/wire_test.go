package plan

import (
	"reflect"
	"testing"

	"github.com/spawnguard/spawnguard/internal/wire"
)

// fill sets every field, so that one which the coder forgets is noticed.
func fill(v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i))
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fill(v.Index(1))
	case reflect.String:
		v.SetString("te\x00xt")
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int, reflect.Int64:
		v.SetInt(-300)
	default:
		v.SetUint(1<<v.Type().Bits() - 1)
	}
}

func encode(payload Payload) []byte {
	return wire.Append(nil, payload.code)
}

func TestEveryFieldSurvives(t *testing.T) {
	for _, pair := range [][2]Payload{{&Plan{}, &Plan{}}, {&Message{}, &Message{}}} {
		fill(reflect.ValueOf(pair[0]).Elem())
		if err := decode(encode(pair[0]), pair[1]); err != nil || !reflect.DeepEqual(pair[0], pair[1]) {
			t.Errorf("%+v became %+v, %v", pair[0], pair[1], err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	var full Plan
	fill(reflect.ValueOf(&full).Elem())
	f.Add(encode(&full))
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second Plan
		if decode(data, &first) == nil && (decode(encode(&first), &second) != nil || !reflect.DeepEqual(first, second)) {
			t.Errorf("%+v became %+v", first, second)
		}
	})
}
